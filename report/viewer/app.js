// The state, the controls that change it, and the one way that a change reaches the screen: update().

/** @type {Profile} */
let profile;
/** @type {Slice} */
let slice;
/** @type {Uint8Array | null} */
let matches = null;
/** @type {Timeline} */
let timeline;
/** @type {Map<string, View>} */
const views = new Map();
/** The views that show the current slice. @type {Set<View>} */
const freshViews = new Set();

const TABS = ["flame", "top-down", "bottom-up", "functions", "quality"];
/** @type {Pick<State, "process" | "threads" | "cpus" | "range" | "window" | "focus">} */
const NO_FILTERS = { process: "", threads: [], cpus: "", range: null, window: null, focus: 0 };
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** @type {State} */
const state = {
    ...NO_FILTERS,
    event: 0,
    byPeriod: true,
    selected: 0,
    tab: TABS[0],
    inverted: false,
    lines: false,
    query: "",
    dark: darkScheme.matches,
};

/** @param {Partial<State>} changes @param {boolean} all redoes everything */
function update(changes, all = false) {
    const old = { ...state };
    Object.assign(state, changes);
    /** @param {(keyof State)[]} keys */
    const changed = (...keys) => all || keys.some((key) => old[key] !== state[key]);
    const refiltered = changed("event", "process", "threads", "cpus", "focus");
    const reweighed = refiltered || changed("range", "byPeriod");
    if (reweighed) slice = new Slice();
    if (reweighed || changed("inverted", "lines")) freshViews.clear();
    if (changed("query")) matches = findMatches();
    if (changed("event", "process")) fillMenus();
    if (changed("event", "byPeriod")) renderQuality();
    document.documentElement.classList.toggle("dark", state.dark);
    renderControls();
    if (reweighed || changed("selected", "query", "dark")) renderDetails();
    timeline.render(refiltered || changed("window", "selected", "query", "lines", "dark"));
    if (reweighed || changed("tab")) renderHint();
    renderView();
}

function renderView() {
    const view = views.get(state.tab);
    if (!view) return;
    const isStale = !freshViews.has(view);
    freshViews.add(view);
    view.render(isStale);
}

/** Selects a branch's function, and tells of the branch itself. @param {Branch} branch */
function announce(branch) {
    const label = profile.labels[branch.label];
    update({ selected: label.func });
    byId("status").textContent = `${label.text}: ${describeBranch(branch)}`;
}

function renderHint() {
    const hint =
        state.tab === "flame" ? "Click a frame for its callers and callees; double-click to zoom. " : "";
    byId("status").textContent = slice.samples
        ? `${hint}Drag across the timeline to pick a range. Press ? for keys.`
        : "No samples to show.";
}

function toggleFocus() {
    update({ focus: state.focus === state.selected ? 0 : state.selected });
}

/**
 * Hides a menu that offers no choice.
 * @param {string} id
 * @param {string[][]} options each a text and a value
 */
function fillMenu(id, options, fewest = 3) {
    const menu = byId(id);
    menu.replaceChildren();
    for (const [text, value] of options) menu.append(new Option(text, value));
    menu.hidden = options.length < fewest;
}

function fillMenus() {
    const { tracks, names, samples, facts } = profile;
    const events = [...new Set(tracks.map((track) => track.event))].sort((a, b) => a - b);
    fillMenu(
        "event",
        events.map((event) => [names.events[event][0], `${event}`]),
        2,
    );
    fillMenu(
        "measure",
        [
            [`By ${profile.event.isTime ? "time" : profile.event.name}`, "period"],
            ["By samples", ""],
        ],
        2,
    );
    const processes = new Map(tracks.map(({ pid, process }) => [pid, [`${process} ${pid}`, `${pid}`]]));
    fillMenu("process", [["All processes", ""], ...processes.values()]);
    fillMenu("thread", [
        ["All threads", ""],
        ...listedTracks().map(({ name, tid, key }) => [`${name} ${tid}`, key]),
    ]);
    byId("thread").append(Object.assign(new Option("Several threads", "several"), { hidden: true }));
    const clusters = (facts.get("clusters") ?? "")
        .split(" ")
        .filter(Boolean)
        .map((cluster) => cluster.split(":"));
    const cpus = [...new Set(samples.cpu)].filter(Boolean).sort((a, b) => a - b);
    fillMenu("cpu", [["All CPUs", ""], ...clusters, ...cpus.map((cpu) => [`CPU ${cpu - 1}`, `${cpu - 1}`])]);
}

function renderControls() {
    const [from, to] = state.range ?? [0, profile.duration];
    const digits = clamp(Math.ceil(12 - Math.log10(to - from)), 3, 9);
    const values = {
        event: state.event,
        measure: state.byPeriod ? "period" : "",
        process: state.process,
        thread: state.threads.length > 1 ? "several" : (state.threads[0] ?? ""),
        cpu: state.cpus,
        from: Number((from / 1e9).toFixed(digits)),
        to: Number((to / 1e9).toFixed(digits)),
        search: state.query,
    };
    for (const [id, value] of Object.entries(values)) control(id).value = `${value}`;
    control("invert").checked = state.inverted;
    control("lines").checked = state.lines;
    const shown = {
        magnify: state.range !== state.window,
        unfocus: state.focus,
        reset: state.process || state.threads.length || state.cpus || state.range || state.focus,
        "invert-label": state.tab === "flame",
        unzoom: false,
        details: state.tab !== "quality",
        ...Object.fromEntries(TABS.map((tab) => [tab, tab === state.tab])),
    };
    for (const [id, isShown] of Object.entries(shown)) byId(id).hidden = !isShown;
    for (const tab of byId("tabs").querySelectorAll("button"))
        tab.ariaSelected = `${tab.value === state.tab}`;
    byId("unfocus").textContent = `✕ Focus: ${profile.labels[state.focus].name}`;
    renderTotals();
}

function renderTotals() {
    const { name, isTime } = profile.event;
    const period = isTime
        ? `${formatTime(slice.period)} of`
        : formatScaled(slice.period, ["", " k", " M", " G", " T"]);
    byId("summary").textContent = `${formatCount(slice.samples)} samples, ${period} ${name}`;
    const [found, keys] = [matches, nodeKeys()];
    const matched = found && slice.sumBy((node) => found[keys[node]]).total[1];
    byId("matched").textContent = matched === null ? "" : `Matched ${describeAmount(matched)}`;
}

/** @param {string} tab */
function showTab(tab) {
    update({ tab });
    byId(tab).focus();
}

/** Takes back one narrowing at a time. @param {FlameGraph} flame */
function stepBack(flame) {
    if (state.query) update({ query: "" });
    else if (state.tab === "flame" && flame.zoomed.parent) flame.zoom(flame.tree.root);
    else if (state.focus) update({ focus: 0 });
    else if (state.range !== state.window) update({ range: state.window });
    else if (state.window) update({ range: null, window: null });
    else if (state.threads.length) update({ threads: [] });
    else update({ selected: 0 });
}

/** @param {FlameGraph} flame */
function wireControls(flame) {
    /** @param {string} id */
    const seconds = (id) => clamp(Number(control(id).value) * 1e9, 0, profile.duration);
    const typeRange = () => timeline.setRange(seconds("from"), seconds("to"));
    /** @type {Record<string, (value: string) => void>} */
    const onChange = {
        event: (value) => update({ event: Number(value) }),
        measure: (value) => update({ byPeriod: !!value }),
        process: (value) => update({ process: value, threads: [] }),
        thread: (value) => update({ threads: value ? [value] : [] }),
        cpu: (value) => update({ cpus: value }),
        from: typeRange,
        to: typeRange,
    };
    /** @type {Record<string, () => void>} */
    const onClick = {
        verdict: () => showTab("quality"),
        theme: () => update({ dark: !state.dark }),
        help: () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal(),
        magnify: () => update({ window: state.range }),
        unfocus: () => update({ focus: 0 }),
        reset: () => update(NO_FILTERS),
        invert: () => update({ inverted: !state.inverted }),
        lines: () => update({ lines: !state.lines }),
        unzoom: () => flame.zoom(flame.tree.root),
    };
    for (const [id, handle] of Object.entries(onChange)) byId(id).onchange = () => handle(control(id).value);
    for (const [id, handle] of Object.entries(onClick)) byId(id).onclick = handle;
    for (const tab of byId("tabs").querySelectorAll("button")) tab.onclick = () => showTab(tab.value);
    byId("search").oninput = () => update({ query: control("search").value });
    darkScheme.onchange = () => update({ dark: darkScheme.matches });
    onresize = () => update({}, true);
}

/** Gives whether it used the key. @param {KeyboardEvent} event @param {FlameGraph} flame */
function handleKey(event, flame) {
    const target = /** @type {HTMLElement} */ (event.target);
    const view = views.get(state.tab);
    byId("tooltip").hidden = true;
    if (target.id === "search" && ["Enter", "Escape"].includes(event.key)) {
        if (event.key === "Escape") update({ query: "" });
        else if (matches) view?.showMatch();
        byId(state.tab).focus();
        return true;
    }
    if (target.closest("input:not([type=checkbox]), select, dialog")) return false;
    if (target.id === "timeline" && timeline.onKey(event)) return true;
    if (event.ctrlKey || event.metaKey || event.altKey) return false;
    if ((target.id === state.tab || target === document.body) && view?.onKey(event)) return true;
    const button = { t: "theme", i: "invert", l: "lines", z: "magnify", "?": "help" }[event.key];
    if (button && !byId(button).closest("[hidden]")) byId(button).click();
    else if (event.key === "Escape") stepBack(flame);
    else if (event.key === "f") toggleFocus();
    else if (event.key === "/") control("search").select();
    else if (event.key === "0") byId("timeline").focus();
    else if (TABS[Number(event.key) - 1]) showTab(TABS[Number(event.key) - 1]);
    else return false;
    return true;
}

async function start() {
    profile = await loadProfile();
    state.event = profile.names.mainEvent;
    slice = new Slice();
    const flame = new FlameGraph();
    timeline = new Timeline();
    views.set("flame", flame).set("functions", new FunctionTable());
    views
        .set("top-down", new TreeTable("top-down", false))
        .set("bottom-up", new TreeTable("bottom-up", true));
    byId("title").textContent = byId("title").title = profile.names.title;
    document.title = `${profile.names.title} - eprof`;
    byId("lines-label").hidden = !profile.labels.some((label) => label.line);
    document.body.removeAttribute("aria-busy");
    wireControls(flame);
    addEventListener("keydown", (event) => handleKey(event, flame) && event.preventDefault());
    update({}, true);
}

addEventListener("DOMContentLoaded", () =>
    start().catch((error) => {
        byId("title").textContent = `This page is damaged, or the browser is older than 2023: ${error}`;
        throw error;
    }),
);
