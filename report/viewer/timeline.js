// Each thread's activity over time. Dragging across it picks the range that every view shows.

const LEAST_DRAG = 3;
const CURVE_HEIGHT = 64;

/** @returns {Span} */
const timelineSpan = () => state.window ?? profile.span;

/** @param {number} one @param {number} other @param {Partial<State>} more */
function setRange(one, other, more = {}) {
    const [from, to] = [Math.min(one, other), Math.max(one, other)].map(Math.round);
    const fits = from >= timelineSpan()[0] && to <= timelineSpan()[1];
    update({ range: [from, Math.max(to, from + 1)], window: fits ? state.window : null, ...more });
}

/**
 * Tells a drag to the side from a click. A finger that scrolls is neither.
 * @param {HTMLElement} element @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} onDrag @param {() => void} onClick
 */
function followDrag(element, press, onDrag, onClick) {
    if (press.button) return;
    const isTouch = press.pointerType === "touch";
    let isDrag = false;
    element.setPointerCapture(press.pointerId);
    element.onpointermove = (event) => {
        const across = Math.abs(event.clientX - press.clientX);
        isDrag ||= isTouch
            ? across > Math.max(3 * LEAST_DRAG, Math.abs(event.clientY - press.clientY))
            : across >= LEAST_DRAG;
        if (isDrag) onDrag(event);
    };
    element.onpointerup = (event) => (isDrag ? onDrag(event) : onClick());
    element.onlostpointercapture = () => (element.onpointermove = element.onpointerup = null);
}

class Timeline {
    constructor() {
        /** @type {Thread[]} */
        this.threads = [];
        /** Drawing one costs a pass over its samples. @type {Map<Thread, HTMLElement[]>} */
        this.graphs = new Map();
        /** @type {Uint8Array} */
        this.marked = new Uint8Array();
        /** What fills a thread's bars. */
        this.full = 1;
        this.width = 0;
        this.list = new RowList("timeline", this.makeRow.bind(this), (index, event) => {
            if (!event) this.list.draw();
            else if (/** @type {Element} */ (event.target).closest(".name")) this.pick(index, event);
        });
        const { hasStates, hasSpans } = profile.episodes;
        const { element } = this.list;
        this.list.rowHeight += LANE_HEIGHT * (Number(hasStates) + Number(hasSpans));
        element.style.setProperty("--row", `${this.list.rowHeight}px`);
        element.onpointerdown = (event) => this.drag(event);
        element.onmouseleave = (event) => showTooltip(event);
        element.onmousemove = (event) => this.hover(event);
        element.ondblclick = (event) => this.episodeAt(event) >= 0 && chooseEpisode(this.episodeAt(event));
    }

    /** @param {boolean} isStale whether more than the range has changed */
    render(isStale) {
        const [from, to] = timelineSpan();
        const { element } = this.list;
        const [start, end] = state.range ?? timelineSpan();
        element.classList.toggle("ranged", start > from || end < to);
        element.style.setProperty("--before", `${(100 * (start - from)) / (to - from)}%`);
        element.style.setProperty("--after", `${(100 * (to - end)) / (to - from)}%`);
        if (isStale) this.redraw();
    }

    /** Marks the samples under the search's matches, or else under the selected function. */
    redraw() {
        const { nodes, event } = profile;
        const [found, keys] = [search.found, nodeKeys()];
        this.marked = nodes.under((node) =>
            found ? found[keys[node]] > 0 : nodes.func[node] === state.selected,
        );
        this.threads = listedThreads();
        this.graphs.clear();
        const ruler = make("span", "graph ruler");
        this.list.head.replaceChildren(make("div", "row", make("span", "name"), make("span", "load"), ruler));
        this.list.body.style.height = `${this.threads.length * this.list.rowHeight}px`;
        this.width = ruler.clientWidth;
        ruler.append(drawRuler(this.width));
        const isHeap = event.kind === "heap";
        const bars = this.barsOf(chosenThreads());
        const all = state.threads.length && !samplesHaveLengths() ? this.barsOf(this.threads) : bars;
        this.full = samplesHaveLengths() ? 1 : Math.max(...all.sums);
        if (this.threads.length > 1 || isHeap)
            this.list.head.append(this.makeSumRow(bars, isHeap ? CURVE_HEIGHT : ROW_HEIGHT));
        this.list.draw(this.threads.length);
        renderLegend();
    }

    /** @param {Thread[]} threads */
    barsOf(threads) {
        return (profile.event.kind === "heap" ? heapBars : sampleBars)(threads, this.marked, this.width);
    }

    /** The row of all chosen threads together. @param {Bars} bars @param {number} height */
    makeSumRow(bars, height) {
        const canvas = document.createElement("canvas");
        const most = Math.max(...bars.sums, samplesHaveLengths() ? 1 : 0);
        bars.draw(penFor(canvas, this.width, height), height - 1, height - 3, most);
        const text =
            profile.event.kind === "heap"
                ? `Heap, to ${formatBytes(most)}`
                : countOf(this.threads.length, "thread");
        const name = Object.assign(make("span", "name", text), { onclick: () => update({ threads: [] }) });
        const row = make("div", "row sum", name, make("span", "load"), make("span", "graph", canvas));
        row.style.height = `${height}px`;
        return row;
    }

    /** @param {number} index */
    makeRow(index) {
        const thread = this.threads[index];
        const isChosen = state.threads.includes(thread.key);
        const name = make("span", "name", thread.name, make("small", "", ` ${thread.tid}`));
        name.title = `${describeThread(thread)}, in ${thread.process} ${thread.pid}`;
        const cells = this.graphs.get(thread) ?? this.drawThread(thread);
        this.graphs.set(thread, cells);
        const row = make("div", state.threads.length && !isChosen ? "row excluded" : "row", name, ...cells);
        row.role = "option";
        row.ariaSelected = `${isChosen}`;
        return row;
    }

    /** The share of the window that its samples stand for, and its lanes. @param {Thread} thread */
    drawThread(thread) {
        const canvas = document.createElement("canvas");
        const { rowHeight } = this.list;
        const pen = penFor(canvas, this.width, rowHeight);
        const bars = this.barsOf([thread]);
        bars.draw(
            pen,
            rowHeight - 1 - (profile.episodes.hasStates ? LANE_HEIGHT : 0),
            ROW_HEIGHT - 3,
            this.full,
        );
        drawEpisodes(pen, thread, this.width, rowHeight);
        const load = (100 * BAR_WIDTH * bars.sums.reduce((sum, bar) => sum + bar, 0)) / this.width;
        return [
            make("small", "load", samplesHaveLengths() ? `${Math.round(load)}%` : ""),
            make("span", "graph", canvas),
        ];
    }

    /** @param {MouseEvent} event */
    timeAt({ clientX }) {
        const [from, to] = timelineSpan();
        const left = this.list.head.querySelector(".graph")?.getBoundingClientRect().left ?? 0;
        return from + clamp((clientX - left) / this.width, 0, 1) * (to - from);
    }

    /** The time that a pixel stands for. */
    get detail() {
        return (timelineSpan()[1] - timelineSpan()[0]) / this.width;
    }

    /** The span in a row's upper lane or the wait in its lower one; -1 for none. @param {MouseEvent} event */
    episodeAt(event) {
        const { rowHeight, head, body } = this.list;
        const { kind, start, length, hasSpans } = profile.episodes;
        const y = event.clientY - body.getBoundingClientRect().top;
        const thread = this.threads[Math.floor(y / rowHeight)];
        const [time, reach] = [this.timeAt(event), LEAST_DRAG * this.detail];
        const isOnGraph = event.clientX >= (head.querySelector(".graph")?.getBoundingClientRect().left ?? 0);
        if (!thread || !isOnGraph || event.clientY < head.getBoundingClientRect().bottom) return -1;
        // Each lane reaches into the bars, for the sake of fingers.
        const isUpper = hasSpans && y % rowHeight < 2 * LANE_HEIGHT;
        if (!isUpper && y % rowHeight < rowHeight - 2 * LANE_HEIGHT) return -1;
        const near = (isUpper ? thread.spans : thread.states).filter(
            (id) => start[id] - reach < time && time < start[id] + length[id] + reach,
        );
        const under = near.filter(
            (id) => length[id] > reach && start[id] <= time && time < start[id] + length[id],
        );
        const id = under.at(-1) ?? near.find((other) => kind[other] !== RUNNING) ?? -1;
        return kind[id] === RUNNING ? -1 : id;
    }

    /** @param {MouseEvent} event */
    hover(event) {
        if (event.buttons || !(/** @type {Element} */ (event.target).closest(".graph")))
            return showTooltip(event);
        const id = this.episodeAt(event);
        if (id >= 0) return showTooltip(event, make("b", "", episodeName(id)), ...describeEpisode(id));
        const [now, reach] = [this.timeAt(event), LEAST_DRAG * this.detail];
        const { start, length, count } = profile.losses;
        const lost = count.reduce(
            (sum, more, i) => sum + (start[i] - reach < now && now < start[i] + length[i] + reach ? more : 0),
            0,
        );
        const lines = timelineMarkers()
            .filter(([, time]) => Math.abs(time - now) < reach)
            .map(([text]) => text);
        if (lost) lines.unshift(`${countOf(lost, "record")} lost`);
        if (profile.event.kind === "heap") {
            const curve = heapCurve(chosenThreads());
            const step = clamp(Math.round(now / profile.heap.stepLength) - 1, 0, curve.length - 1);
            lines.unshift(`${formatBytes(curve[step])} live`);
        }
        showTooltip(event, `${formatSeconds(now, this.detail)} s`, ...lines.slice(0, 8));
    }

    /**
     * A click selects a wait, a span or a moment of the heap. Elsewhere, a mouse clears the range.
     * @param {PointerEvent} press
     */
    drag(press) {
        if (!(/** @type {Element} */ (press.target).closest(".graph"))) return;
        const [anchor, episode] = [this.timeAt(press), this.episodeAt(press)];
        const click = () => {
            if (episode >= 0) update({ episode });
            else if (profile.event.kind === "heap") setRange(timelineSpan()[0], anchor);
            else if (press.pointerType !== "touch") update({ range: state.window, episode: -1 });
        };
        followDrag(this.list.element, press, (event) => setRange(anchor, this.timeAt(event)), click);
    }

    /**
     * Picks one thread, or with a modifier one more. Picking it again undoes that.
     * @param {number} index @param {MouseEvent | KeyboardEvent} event
     */
    pick(index, event) {
        const { key } = this.threads[index];
        const others = state.threads.filter((chosen) => chosen !== key);
        const isNew = others.length === state.threads.length;
        if (event.ctrlKey || event.metaKey || event.shiftKey)
            update({ threads: isNew ? [...others, key] : others });
        else update({ threads: isNew || others.length ? [key] : [] });
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const [from, to] = timelineSpan();
        const tenth = (to - from) / 10;
        const [start, end] = state.range ?? timelineSpan();
        const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (direction && end - start >= to - from) {
            setRange(from, from + tenth);
        } else if (direction && event.shiftKey) {
            setRange(start, clamp(end + (direction * tenth) / 2, start + tenth / 10, to));
        } else if (direction) {
            const shift = clamp((direction * (end - start)) / 2, from - start, to - end);
            setRange(start + shift, end + shift);
        } else if (["Enter", " "].includes(event.key) && this.threads[this.list.cursor]) {
            this.pick(this.list.cursor, event);
        } else {
            return this.list.onKey(event);
        }
        return true;
    }
}
