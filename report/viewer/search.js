// What the search finds, and the steps from one match to the next.

/** Marks the labels that the search matches, and says what is wrong with it. */
function findMatches() {
    const query = state.query.trim();
    if (!query) return { found: null, problem: "" };
    const { labels } = profile;
    let pattern;
    try {
        pattern = new RegExp(/^\/.+\/$/.test(query) ? query.slice(1, -1) : query.replace(/\W/g, "\\$&"), "i");
    } catch (error) {
        return {
            found: new Uint8Array(labels.length),
            problem: `Not a pattern: ${`${error}`.split(": ").pop()}`,
        };
    }
    const [byName, byPlace] = [new Uint8Array(labels.length), new Uint8Array(labels.length)];
    for (let id = 1; id < labels.length; id++) {
        const { name, text, library, file, line, func } = labels[id];
        byName[id] = +(library === query || pattern.test(state.lines ? text : name));
        if (pattern.test(library) || (line && pattern.test(`${file}:${line}`)))
            byPlace[id] = byPlace[func] = 1;
    }
    // A program is often named like its functions, so places come second unless the search looks like one.
    const isShown = (/** @type {number} */ mark, /** @type {number} */ id) =>
        mark && slice.functions.total[labels[id].func];
    const takesPlaces = /\w[./]\w/.test(query) || !byName.some(isShown);
    const found = takesPlaces ? byName.map((mark, id) => mark | byPlace[id]) : byName;
    if (found.some(isShown)) return { found, problem: "" };
    const lacksFiles = /\.\w+$/.test(query) && !profile.labels.some((label) => label.line);
    const why = found.includes(1)
        ? " under these filters"
        : lacksFiles
          ? "; for files, export with --lines"
          : "";
    return { found, problem: `No match${why}` };
}

function renderSearch() {
    const [found, keys] = [search.found, nodeKeys()];
    const amount = found ? slice.sumBy((node) => found[keys[node]]).total[1] : 0;
    byId("matched").textContent = search.problem || (found ? `Matched ${describeAmount(amount)}` : "");
    const [count, current] = (found && views.get(state.tab)?.hits?.()) || [0, -1];
    const all = `${formatCount(count)}${count === MOST_HITS ? "+" : ""}`;
    byId("steps").hidden = !count;
    byId("hits").textContent = current < 0 ? `${all} found` : `${current + 1} of ${all}`;
}

/** @param {1 | -1} direction */
function stepToMatch(direction) {
    const view = views.get(state.tab);
    const [count, current] = (search.found && view?.hits?.()) || [0, -1];
    if (count)
        view?.showHit?.(current < 0 && direction < 0 ? count - 1 : (current + direction + count) % count);
}
