// The menus, boxes and buttons around the views.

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
    const { threads, names, samples, facts, event } = profile;
    const events = [...names.events.keys()].filter(
        (id) =>
            threads.some((thread) => thread.samples[id].length) ||
            (names.events[id].kind === "heap" && profile.heap.step.length),
    );
    fillMenu(
        "event",
        events.map((id) => [names.events[id].name, `${id}`]),
        2,
    );
    const measures = [
        [`By ${event.unit === "ns" ? "time" : event.name}`, "period"],
        ["By samples", ""],
    ];
    fillMenu("measure", event.kind === "heap" || profile.changes ? [] : measures, 2);
    const processes = new Map(threads.map(({ pid, process }) => [pid, [`${process} ${pid}`, `${pid}`]]));
    fillMenu("process", [["All processes", ""], ...processes.values()]);
    const listed = listedThreads().map((thread) => [describeThread(thread), thread.key]);
    fillMenu("thread", [["All threads", ""], ...listed], state.threads.length ? 0 : 3);
    byId("thread").append(Object.assign(new Option("Several threads", "several"), { hidden: true }));
    const clusters = (facts.get("clusters") ?? "")
        .split(" ")
        .filter(Boolean)
        .map((cluster) => cluster.split(":"));
    const cpus = [...new Set(samples.cpu)].filter(Boolean).sort((a, b) => a - b);
    fillMenu("cpu", [["All CPUs", ""], ...clusters, ...cpus.map((cpu) => [`CPU ${cpu - 1}`, `${cpu - 1}`])]);
}

const shownTabs = () =>
    [...byId("tabs").querySelectorAll("button")].filter((tab) => !tab.hidden).map((tab) => tab.value);

/** Hides what this profile has no use for. */
function fitControlsToProfile() {
    const { names, labels, episodes, traced, changes } = profile;
    /** @type {Record<string, unknown>} */
    const hasTab = { waits: episodes.hasStates, spans: episodes.hasSpans, calls: traced.node.length };
    for (const tab of byId("tabs").querySelectorAll("button"))
        tab.hidden = changes
            ? !["flame", "functions", "quality"].includes(tab.value)
            : !(hasTab[tab.value] ?? true);
    byId("title").textContent = byId("title").title = names.title;
    document.title = `${names.title} - eprof`;
    byId("lines-label").hidden = !labels.some((label) => label.line);
    byId("timeline").hidden = byId("times").hidden = !!changes;
    byId("exported").textContent = byId("exported").title = exportFilters() && `Only ${exportFilters()}`;
}

function renderControls() {
    const [from, to] = state.range ?? profile.span;
    const values = {
        event: state.event,
        measure: state.byPeriod ? "period" : "",
        process: state.process,
        thread: state.threads.length > 1 ? "several" : (state.threads[0] ?? ""),
        cpu: state.cpus,
        from: Number(formatSeconds(from, (to - from) / 1000)),
        to: Number(formatSeconds(to, (to - from) / 1000)),
        search: state.query,
    };
    for (const [id, value] of Object.entries(values))
        if (control(id).value !== `${value}`) control(id).value = `${value}`;
    control("invert").checked = state.inverted;
    control("lines").checked = state.lines;
    const zoom = (state.inverted && state.invertedZoom.at(-1)) || state.zoom.at(-1);
    const shown = {
        magnify: `${state.range}` !== `${state.window}`,
        peak: profile.event.kind === "heap" && state.event !== heapEvent("peak"),
        unfocus: state.focus,
        reset: state.process || state.threads.length || state.cpus || state.range || state.focus,
        "invert-label": state.tab === "flame" && !profile.changes,
        unzoom: state.tab === "flame" && zoom,
        "calls-zoom": state.tab === "calls",
        details: state.tab !== "quality",
    };
    for (const [id, isShown] of Object.entries(shown)) byId(id).hidden = !isShown;
    for (const tab of byId("tabs").querySelectorAll("button")) {
        tab.ariaSelected = `${tab.value === state.tab}`;
        byId(tab.value).hidden = tab.value !== state.tab;
    }
    byId("unfocus").textContent = `✕ Focus: ${profile.labels[state.focus].name}`;
    byId("unzoom").textContent = `✕ Zoom: ${profile.labels[zoom ?? 0].text}`;
    byId("summary").textContent = profile.changes ? "" : describeSlice();
}

function describeSlice() {
    const { name, kind, unit } = profile.event;
    if (kind === "heap") return describeHeap();
    const period =
        unit === "ns"
            ? `${formatTime(slice.period)} of`
            : formatScaled(slice.period, ["", " k", " M", " G", " T"]);
    return `${countOf(slice.samples, "sample")}, ${period} ${name}`;
}

function describeSelection() {
    const { selected, episode, tab } = state;
    const branch = views.get(tab)?.selected;
    if (episode >= 0) return `${episodeName(episode)}: ${describeEpisode(episode)[0]}`;
    if (branch?.parent) return `${profile.labels[branch.label].text}: ${describeBranch(branch)}`;
    const whole = {
        ...newBranch(selected, null),
        total: slice.functions.total[selected],
        self: slice.functions.self[selected],
    };
    const figures = profile.changes ? describeChange(changeOfLabel(selected)) : describeBranch(whole);
    if (selected) return `${profile.labels[selected].text}: ${figures}`;
    if (!slice.sum) return "No samples to show.";
    /** @type {Record<string, string>} */
    const hints = {
        flame: "Click a frame for its callers and callees; double-click to zoom. ",
        waits: "Double-click a row to make it the range. ",
        spans: "Double-click a row to make it the range. ",
        calls: "Double-click a call to zoom, and drag to move. ",
    };
    const ofTimeline = profile.changes ? "" : "Drag across the timeline to pick a range. ";
    return `${hints[tab] ?? ""}${ofTimeline}Press ? for keys.`;
}

/**
 * Takes seconds from the start, or a time that `eprof script` prints. A bound that passes the other one
 * takes that to the end of the recording, where it waits to be typed.
 * @param {"from" | "to"} id
 */
function typeBound(id) {
    const [first, last] = profile.span;
    const text = control(id)
        .value.trim()
        .replace(/\s*[:s]$/, "")
        .replace(",", ".");
    const typed = text ? Math.round(Number(text) * 1e9) : id === "from" ? first : last;
    const { origin } = profile.names;
    const isOnClock = text[0] !== "+" && typed > last + 1e6 && typed >= origin;
    const time = clamp(isOnClock ? typed - origin : typed, first, last);
    const [from, to] = state.range ?? profile.span;
    if (Number.isNaN(time)) {
        update({});
        byId("status").textContent = `"${text}" is no time: type seconds, as in 1.5.`;
    } else if (id === "from") {
        setRange(time, time < to ? to : last);
    } else {
        setRange(time > from ? from : first, time);
    }
}

function wireControls() {
    /** @type {Record<string, (value: string) => void>} */
    const onChange = {
        event: (value) => update({ event: Number(value) }),
        measure: (value) => update({ byPeriod: !!value }),
        process: (value) => update({ process: value, threads: [] }),
        thread: (value) => update({ threads: value ? [value] : [] }),
        cpu: (value) => update({ cpus: value }),
        from: () => typeBound("from"),
        to: () => typeBound("to"),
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
        unzoom,
        peak: () => update({ event: heapEvent("peak") }),
        previous: () => stepToMatch(-1),
        next: () => stepToMatch(1),
    };
    for (const [id, handle] of Object.entries(onChange)) byId(id).onchange = () => handle(control(id).value);
    for (const [id, handle] of Object.entries(onClick)) byId(id).onclick = handle;
    for (const tab of byId("tabs").querySelectorAll("button")) tab.onclick = () => showTab(tab.value);
    byId("search").oninput = () => {
        update({ query: control("search").value });
        if (state.tab === "top-down" && views.get(state.tab)?.hits?.()[0]) views.get(state.tab)?.showHit?.(0);
    };
    darkScheme.onchange = () => update({ dark: darkScheme.matches });
    onresize = () => update({}, true);
}
