// Waits and spans: what each one was, and the lists of the longest. report/page/activity.c has the kinds.

const RUNNING = 0;
const RUNNABLE = 1;
const BLOCKED = 2;
const IDLE = 3;
const SPAN = 4;
const STATE_NAMES = ["Running", "Runnable", "Blocked", "Blocked (idle)"];
const OUTCOMES = ["", " (left unfinished)", " (partly outside the recording)", " (records were lost)"];
const TOOLTIP_FRAMES = 4;

/** They are in order of length, the longest first. @param {Profile} owner @param {Columns} columns */
function readEpisodes(owner, columns) {
    const places = tableOf(columns, "episode", "kind", "thread", "start", "length", "node");
    const more = tableOf(
        columns,
        "episode",
        "culprit",
        "culpritNode",
        "name",
        "outcome",
        "runnable",
        "blocked",
    );
    owner.nodes.renumber(places.node, more.culpritNode);
    // A stack that is only "[truncated]" tells nothing.
    places.node.forEach((node, id) => owner.nodes.label[node] === LABEL_TRUNCATED && (places.node[id] = 0));
    places.kind.forEach((kind, id) => {
        const thread = owner.thread(places.thread[id]);
        (kind < SPAN ? thread.states : thread.spans).push(id);
        owner.duration = Math.max(owner.duration, places.start[id] + places.length[id]);
    });
    const causes = new Map(owner.names.causes?.map(([id, ...lines]) => [id, lines]));
    const [hasStates, hasSpans] = [
        places.kind.some((kind) => kind < SPAN),
        places.kind.some((kind) => kind >= SPAN),
    ];
    return { ...places, ...more, causes, hasStates, hasSpans };
}

/** @param {number} id */
function episodeName(id) {
    const { kind, name, outcome, start } = profile.episodes;
    if (kind[id] < SPAN && kind[id] !== RUNNING && !start[id])
        return `${STATE_NAMES[kind[id]]} (since before the recording)`;
    return STATE_NAMES[kind[id]] ?? `${profile.names.spanNames?.[name[id]]}${OUTCOMES[outcome[id]]}`;
}

/** The labels of a stack's user frames, the innermost first. @param {number} node */
function userFrames(node) {
    const frames = profile.nodes
        .pathTo(node)
        .map((step) => nodeKeys()[step])
        .reverse();
    const own = frames.filter((id) => !profile.labels[id].isKernel);
    return own.length ? own : frames;
}

/** @param {number} node */
function describeStack(node) {
    const names = userFrames(node).map((id) => profile.labels[id].text.slice(0, 120));
    return [...names.slice(0, TOOLTIP_FRAMES), ...(names.length > TOOLTIP_FRAMES ? ["…"] : [])].join(" < ");
}

/** A thread under the name that it had then. @param {number} threadId */
function describeThreadThen(threadId) {
    const [name, , , tid] = profile.names.threads[threadId];
    return describeThread({ name, tid });
}

/** The thread that woke or displaced it, or "". @param {number} id */
function culpritOf(id) {
    return profile.episodes.culprit[id] ? describeThreadThen(profile.episodes.culprit[id]) : "";
}

/** Its length, where it was and why, in a few lines. @param {number} id */
function describeEpisode(id) {
    const { kind, thread, start, length, node, culpritNode, runnable, blocked, causes } = profile.episodes;
    const who = describeThreadThen(thread[id]);
    const lines = [
        `${formatTime(length[id])} from ${formatSeconds(start[id], length[id] / 10)} s, in ${who}`,
    ];
    if (kind[id] >= SPAN) {
        const parts = [length[id] - runnable[id] - blocked[id], runnable[id], blocked[id]].map(formatTime);
        lines.push(`Running ${parts[0]}, runnable ${parts[1]}, blocked ${parts[2]}`);
    }
    const cause = causes.get(id);
    if (cause) return [...lines, ...cause.map(sentence)];
    if (node[id]) lines.push(`In ${describeStack(node[id])}`);
    const from = culpritNode[id] ? `, from ${describeStack(culpritNode[id])}` : "";
    if (culpritOf(id))
        lines.push(`${kind[id] === RUNNABLE ? "Displaced" : "Woken"} by ${culpritOf(id)}${from}`);
    return lines;
}

/** Makes an episode the range, and its thread the only one. @param {number} id */
function chooseEpisode(id) {
    const { thread, start, length } = profile.episodes;
    const more = { episode: id, process: "", threads: [profile.thread(thread[id]).key] };
    setRange(start[id], start[id] + length[id], more);
}

/** @implements {View} */
class EpisodeList {
    /** @param {"waits" | "spans"} id */
    constructor(id) {
        this.hasSpans = id === "spans";
        /** @type {number[]} */
        this.rows = [];
        /** @type {RowList} */
        this.list = new RowList(id, this.makeRow.bind(this), (index, event) => {
            if (event?.detail === 2) chooseEpisode(this.rows[index]);
            else update({ episode: this.rows[index] });
        });
        const last = this.hasSpans ? "Mostly" : "Waited for";
        this.list.head.append(
            make(
                "div",
                "row",
                ...this.cellsOf(["Length", "Start, s", "Thread", this.hasSpans ? "Span" : "Wait", last]),
            ),
        );
    }

    /** @param {string[]} texts */
    cellsOf(texts) {
        return ["", "amount", "thread", "name", "library"].map((className, i) =>
            make("span", className, texts[i]),
        );
    }

    /** The longest that reach into the range; idle waits come last. */
    listRows() {
        const { kind, start, length, node } = profile.episodes;
        const [from, to] = state.range ?? [0, Infinity];
        /** @param {number} id */
        const isListed = (id) =>
            kind[id] !== RUNNING &&
            start[id] < to &&
            start[id] + length[id] > from &&
            (!node[id] || slice.isFocused(node[id]));
        /** @param {number} id */
        const isLast = (id) => Number(kind[id] === IDLE || kind[id] > SPAN);
        this.rows = chosenThreads().flatMap((thread) =>
            (this.hasSpans ? thread.spans : thread.states).filter(isListed),
        );
        this.rows.sort((a, b) => isLast(a) - isLast(b) || a - b);
    }

    /** @param {boolean} isStale */
    render(isStale) {
        if (isStale) this.listRows();
        const cursor = this.rows.indexOf(state.episode);
        this.list.show(this.rows.length, cursor, isStale ? null : state.episode, isStale && cursor < 0);
    }

    /** @param {number} index */
    makeRow(index) {
        const id = this.rows[index];
        const { thread, start, length, node, runnable, blocked } = profile.episodes;
        const parts = [length[id] - runnable[id] - blocked[id], runnable[id], blocked[id]];
        const cells = this.cellsOf([
            formatTime(length[id]),
            formatSeconds(start[id], 1e6),
            describeThreadThen(thread[id]),
            `${episodeName(id)}${node[id] ? ` in ${describeStack(node[id])}` : ""}`,
            this.hasSpans ? STATE_NAMES[parts.indexOf(Math.max(...parts))] : culpritOf(id),
        ]);
        return gridRow(cells, index === this.list.cursor);
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        if (event.key !== "Enter" || this.list.cursor < 0) return this.list.onKey(event);
        chooseEpisode(this.rows[this.list.cursor]);
        return true;
    }
}
