// The state, and the one way that a change of it reaches the screen: update().

/** @type {Profile} */
let profile;
/** @type {State} */
let state;
/** @type {Slice} */
let slice;
/** @type {ReturnType<typeof findMatches>} */
let search = { found: null, problem: "" };
/** @type {Timeline} */
let timeline;
/** @type {Map<string, View>} */
const views = new Map();
/** The views that show the current slice. @type {Set<View>} */
const freshViews = new Set();

/** @type {Pick<State, "process" | "threads" | "cpus" | "range" | "window" | "focus">} */
const NO_FILTERS = { process: "", threads: [], cpus: "", range: null, window: null, focus: 0 };
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** @returns {State} */
const firstState = () => ({
    ...NO_FILTERS,
    event: profile.names.mainEvent,
    byPeriod: true,
    calls: null,
    selected: 0,
    frame: [],
    zoom: [],
    invertedZoom: [],
    episode: -1,
    tab: "flame",
    inverted: false,
    lines: false,
    query: "",
    order: "-Self",
    expanded: "",
    dark: darkScheme.matches,
});

/** Adds what follows from a change. @param {State} old */
function settleState(old) {
    Object.assign(state, fitToHeap(old));
    if (old.selected !== state.selected || old.episode !== state.episode) state.expanded = "";
    if (old.threads !== state.threads || old.process !== state.process) state.calls = null;
}

/** @param {Partial<State>} changes @param {boolean} all redoes everything */
function update(changes, all = false) {
    const old = { ...state };
    const focused = document.activeElement;
    Object.assign(state, changes);
    settleState(old);
    const differing = /** @type {(keyof State)[]} */ (Object.keys(state)).filter(
        (key) => `${old[key]}` !== `${state[key]}`,
    );
    /** @param {(keyof State)[]} keys */
    const changed = (...keys) => all || keys.some((key) => differing.includes(key));
    const refiltered = changed("event", "process", "threads", "cpus", "focus", "byPeriod");
    const reweighed = refiltered || changed("range");
    if (reweighed) slice = new Slice();
    if (reweighed || changed("lines")) freshViews.clear();
    if (reweighed || changed("query", "lines")) search = findMatches();
    if (changed("event", "process", "threads")) fillMenus();
    if (reweighed) renderQuality();
    document.documentElement.classList.toggle("dark", state.dark);
    renderControls();
    if (reweighed || changed("selected", "episode", "expanded", "query", "dark"))
        renderDetails(changed("selected", "episode"));
    if (profile.changes) renderLegend();
    else timeline.render(refiltered || changed("window", "selected", "episode", "query", "lines", "dark"));
    renderView();
    // A control that has done its work and gone would take the keys' focus with it.
    if (focused && (!focused.isConnected || focused.closest("[hidden]")))
        byId(focused.id === "magnify" ? "timeline" : state.tab).focus();
    rememberState(differing);
}

/** The lines around a view take room from it, and some tell of it, so it may be drawn twice. */
function renderView() {
    const view = views.get(state.tab);
    const { clientHeight } = byId(state.tab);
    view?.render(!freshViews.has(view));
    if (view) freshViews.add(view);
    renderSearch();
    byId("notice").textContent = state.tab === "quality" ? "" : noticeText();
    byId("status").textContent = describeSelection();
    if (clientHeight !== byId(state.tab).clientHeight) view?.render(false);
}

function toggleFocus() {
    update({ focus: state.focus === state.selected ? 0 : state.selected });
}

function unzoom() {
    update(
        state.inverted && state.invertedZoom.length ? { invertedZoom: [] } : { zoom: [], invertedZoom: [] },
    );
}

/** @param {string} tab */
function showTab(tab) {
    update({ tab });
    byId(tab).focus();
}

async function start() {
    profile = await loadProfile();
    state = firstState();
    slice = new Slice();
    timeline = new Timeline();
    views.set("flame", new FlameGraph());
    views.set("top-down", new TreeTable("top-down", false));
    views.set("bottom-up", new TreeTable("bottom-up", true));
    views.set("functions", new FunctionTable(profile.changes ? CHANGE_COLUMNS : COST_COLUMNS));
    views.set("source", new SourceView());
    views.set("waits", new EpisodeList("waits"));
    views.set("spans", new EpisodeList("spans"));
    views.set("calls", new CallChart());
    fitControlsToProfile();
    document.body.removeAttribute("aria-busy");
    wireControls();
    addEventListener("keydown", (event) => handleKey(event) && event.preventDefault());
    addEventListener("popstate", restoreState);
    restoreState();
}

addEventListener("DOMContentLoaded", () =>
    start().catch((error) => {
        byId("title").textContent = `This page is damaged, or the browser is older than 2023: ${error}`;
        throw error;
    }),
);
