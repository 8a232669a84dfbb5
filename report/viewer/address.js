// The state in the page's address, so that a link, a reload, Back and Forward all give the same view.

/** Changes of one kind that follow each other this closely are one step for Back. */
const GESTURE_MILLISECONDS = 700;
const lastStep = { keys: "", time: 0, timer: 0, address: "" };

/** @param {string} text @param {number} below */
const indexIn = (text, below) => (/^\d+$/.test(text) && Number(text) < below ? Number(text) : undefined);

/** @param {string} text @returns {Span | undefined} */
function spanIn(text) {
    const [from, to] = text.split(",").map(Number);
    return from >= 0 && from < to && to < Infinity ? [from, to] : undefined;
}

/**
 * Each gives undefined for a value that does not fit this page.
 * @returns {Record<string, (text: string) => unknown>}
 */
function addressReaders() {
    /** @param {string} text */
    const func = (text) => profile.labels[indexIn(text, Infinity) ?? -1]?.func;
    /** @param {string} text */
    const path = (text) => (text.split(",").every(func) ? text.split(",").map(Number) : undefined);
    /** @param {string} text */
    const truth = (text) => text === "true";
    return {
        event: (text) => indexIn(text, profile.names.events.length),
        byPeriod: truth,
        process: (text) => (profile.threads.some(({ pid }) => `${pid}` === text) ? text : undefined),
        threads: (text) => text.split(",").filter((key) => profile.threadsByKey.has(key)),
        cpus: (text) => (/^[\d,-]+$/.test(text) ? text : undefined),
        range: spanIn,
        window: spanIn,
        calls: spanIn,
        focus: func,
        selected: func,
        frame: path,
        zoom: path,
        invertedZoom: path,
        episode: (text) => indexIn(text, profile.episodes.kind.length),
        tab: (text) => shownTabs().find((tab) => tab === text),
        inverted: (text) => truth(text) && !profile.changes,
        lines: truth,
        query: String,
        order: String,
    };
}

/** @returns {State} */
function stateInAddress() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const found = Object.entries(addressReaders())
        .map(([key, read]) => [key, fields.has(key) ? read(fields.get(key) ?? "") : undefined])
        .filter(([, value]) => value !== undefined);
    return { ...firstState(), dark: state.dark, ...Object.fromEntries(found) };
}

function addressOfState() {
    const first = firstState();
    const keys = /** @type {(keyof State)[]} */ (Object.keys(addressReaders()));
    const fields = keys
        .filter((key) => `${state[key]}` !== `${first[key]}`)
        .map((key) => [key, `${state[key]}`]);
    return `#${new URLSearchParams(fields)}`.replaceAll("%2C", ",").replaceAll("%2F", "/");
}

/**
 * Browsers limit how often the address may change, so a gesture writes it only when it pauses.
 * @param {string[]} keys those that changed
 */
function rememberState(keys) {
    const address = addressOfState();
    if (address === lastStep.address) return;
    const kind = keys.filter((key) => key !== "selected").join();
    const goesOn =
        kind === lastStep.keys &&
        /^(range|calls|query|frame|episode)$/.test(kind) &&
        performance.now() - lastStep.time < GESTURE_MILLISECONDS;
    clearTimeout(lastStep.timer);
    if (!goesOn && lastStep.timer) history.replaceState(null, "", lastStep.address);
    if (!goesOn) history.pushState(null, "", address);
    const timer = goesOn ? setTimeout(() => history.replaceState(null, "", address), 100) : 0;
    Object.assign(lastStep, { keys: kind, time: performance.now(), timer, address });
}

function restoreState() {
    clearTimeout(lastStep.timer);
    Object.assign(state, stateInAddress());
    Object.assign(lastStep, { keys: "", timer: 0, address: addressOfState() });
    update({}, true);
}
