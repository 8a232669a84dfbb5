// One thread's instruction trace as a chart of calls. Its axis counts instructions, which are exact.

const FEWEST_INSTRUCTIONS = 8;

/** A step without instructions is a gap. @param {Profile} owner @param {Columns} columns */
function readTracedSteps(owner, columns) {
    const steps = tableOf(columns, "traced", "thread", "node", "instructions");
    owner.nodes.renumber(steps.node);
    steps.thread.forEach((thread, i) => owner.thread(thread).tracedSteps.push(i));
    return steps;
}

/** The calls at each depth, in order. Inlined code belongs to its caller. @param {number[]} steps */
function rebuildCalls(steps) {
    const { parent, end, func } = profile.nodes;
    /** @type {{starts: number[], ends: number[], funcs: number[]}[]} */
    const rows = [];
    /** @type {number[]} */
    const open = [];
    const gaps = [];
    let length = 0;
    for (const i of steps) {
        const [node, instructions] = [profile.traced.node[i], profile.traced.instructions[i]];
        let depth = open.length;
        while (depth && !(open[depth - 1] <= node && node < end[open[depth - 1]])) depth--;
        const entered = [];
        for (let outer = node; outer !== (open[depth - 1] ?? 0); outer = parent[outer])
            if (!profile.labels[func[outer]].isInlined) entered.push(outer);
        // A call goes on when only its line has changed.
        while (depth < open.length && func[open[depth]] === func[entered[entered.length - 1]])
            open[depth++] = entered.pop() ?? 0;
        for (; open.length > depth; open.pop()) rows[open.length - 1].ends.push(length);
        for (const inner of entered.reverse()) {
            const row = (rows[open.push(inner) - 1] ??= { starts: [], ends: [], funcs: [] });
            row.starts.push(length);
            row.funcs.push(func[inner]);
        }
        if (!instructions) gaps.push(length);
        length += instructions;
    }
    open.forEach((_, depth) => rows[depth].ends.push(length));
    return { rows, gaps, length };
}

/** The index of the first that is above `value`. @param {number[]} sorted @param {number} value */
function firstAbove(sorted, value) {
    let [low, high] = [0, sorted.length];
    while (low < high) {
        const middle = (low + high) >> 1;
        if (sorted[middle] > value) high = middle;
        else low = middle + 1;
    }
    return low;
}

/** @implements {View} */
class CallChart {
    constructor() {
        this.element = byId("calls");
        this.canvas = document.createElement("canvas");
        this.content = make("div", "", this.canvas);
        this.element.append(this.content);
        /** @type {Thread | undefined} */
        this.thread = undefined;
        this.calls = rebuildCalls([]);
        this.element.onscroll = () => this.draw();
        this.canvas.onmousemove = (event) =>
            showTooltip(event, ...(event.buttons ? [] : this.describeAt(event)));
        this.canvas.onmouseleave = (event) => showTooltip(event);
        this.canvas.onpointerdown = (event) => this.drag(event);
        this.canvas.ondblclick = (event) => {
            const call = this.callAt(event);
            if (call) this.show(call.start, call.end - call.start);
        };
        this.canvas.onwheel = (event) => {
            if (!event.ctrlKey) return;
            event.preventDefault();
            this.magnify(event.deltaY < 0 ? 1.5 : 1 / 1.5, event.offsetX / this.element.clientWidth);
        };
        byId("calls-in").onclick = () => this.magnify(2);
        byId("calls-out").onclick = () => this.magnify(1 / 2);
    }

    /** @returns {Span} */
    get span() {
        return state.calls ?? [0, this.calls.length || 1];
    }

    render() {
        const thread = chosenThreads().find((chosen) => chosen.tracedSteps.length);
        if (thread !== this.thread) this.calls = rebuildCalls(thread?.tracedSteps ?? []);
        this.thread = thread;
        this.content.style.height = `${(this.calls.rows.length + 2) * FRAME_HEIGHT}px`;
        this.draw();
    }

    describe() {
        if (!this.thread) return "No chosen thread has instruction trace.";
        const { length, gaps } = this.calls;
        const rest = profile.names.lacksSteps
            ? " The rest does not fit the page: export with --time or --tid."
            : "";
        const what = `${countOf(length, "instruction")} of ${describeThread(this.thread)}`;
        return `${what} in order, with ${countOf(gaps.length, "gap")}.${rest}`;
    }

    draw() {
        const { scrollTop, clientWidth: width, clientHeight: height } = this.element;
        const pen = penFor(this.canvas, width, height);
        const [from, to] = this.span;
        const scale = width / (to - from);
        const { rows, gaps } = this.calls;
        const first = Math.floor(scrollTop / FRAME_HEIGHT);
        rows.slice(first, first + height / FRAME_HEIGHT + 1).forEach(({ starts, ends, funcs }, depth) => {
            const y = (first + depth + 1) * FRAME_HEIGHT - scrollTop;
            // Of many calls in one pixel, the first stands for all.
            for (let i = firstAbove(ends, from); starts[i] < to;) {
                const left = Math.max(starts[i] - from, 0) * scale;
                const room = Math.max(Math.min((ends[i] - from) * scale, width) - left, 1);
                this.drawCall(pen, funcs[i], left, y, room);
                i = Math.max(i + 1, firstAbove(ends, from + (left + room) / scale));
            }
        });
        pen.clearRect(0, 0, width, FRAME_HEIGHT);
        drawTicks(pen, width, this.span, formatCount);
        pen.fillStyle = themeColor("bad");
        for (let i = firstAbove(gaps, from - 1); gaps[i] <= to; i = firstAbove(gaps, gaps[i] + 2 / scale))
            pen.fillRect((gaps[i] - from) * scale - 1, FRAME_HEIGHT - 4, 2, height);
    }

    /**
     * @param {CanvasRenderingContext2D} pen @param {number} func @param {number} x @param {number} y
     * @param {number} width
     */
    drawCall(pen, func, x, y, width) {
        const label = profile.labels[func];
        const isMarked = search.found ? search.found[func] : func === state.selected;
        pen.fillStyle = isMarked ? themeColor("match") : colorOf(label);
        pen.fillRect(x, y, width > 2 ? width - 1 : width, FRAME_HEIGHT - 1);
        if (width <= 24) return;
        pen.fillStyle = themeColor(isMarked ? "back" : "ink");
        pen.fillText(fitText(pen, label.text, width - 8), x + 4, y + 13);
    }

    /** @param {MouseEvent} event */
    placeOf({ offsetX }) {
        const [from, to] = this.span;
        return from + (offsetX / this.element.clientWidth) * (to - from);
    }

    /** @param {MouseEvent} event */
    callAt(event) {
        const row = this.calls.rows[Math.floor((event.offsetY + this.element.scrollTop) / FRAME_HEIGHT) - 1];
        const i = row ? firstAbove(row.ends, this.placeOf(event)) : 0;
        return row?.starts[i] <= this.placeOf(event)
            ? { start: row.starts[i], end: row.ends[i], func: row.funcs[i] }
            : null;
    }

    /** @param {MouseEvent} event */
    describeAt(event) {
        const reach = (2 * (this.span[1] - this.span[0])) / this.element.clientWidth;
        const gap = this.calls.gaps[firstAbove(this.calls.gaps, this.placeOf(event) - reach)];
        const call = this.callAt(event);
        const gaps =
            gap < this.placeOf(event) + reach
                ? ["A gap: the thread ran code here that the trace lacks."]
                : [];
        if (!call) return gaps;
        const name = make("b", "", profile.labels[call.func].text.slice(0, 600));
        return [
            name,
            `${countOf(call.end - call.start, "instruction")}, from ${formatCount(call.start)}`,
            ...gaps,
        ];
    }

    /** @param {number} from @param {number} wanted the number of instructions */
    show(from, wanted) {
        const { length } = this.calls;
        const size = Math.min(Math.max(Math.round(wanted), FEWEST_INSTRUCTIONS), length);
        const start = clamp(Math.round(from), 0, length - size);
        update({ calls: size < length ? [start, start + size] : null });
    }

    /** @param {number} factor */
    magnify(factor, fixedShare = 0.5) {
        const [from, to] = this.span;
        this.show(from + (to - from) * fixedShare * (1 - 1 / factor), (to - from) / factor);
    }

    /** A drag moves the chart, and a click selects a function. @param {PointerEvent} press */
    drag(press) {
        const [from, to] = this.span;
        const selected = this.callAt(press)?.func ?? 0;
        followDrag(
            this.canvas,
            press,
            (event) =>
                this.show(
                    from + ((press.clientX - event.clientX) / this.element.clientWidth) * (to - from),
                    to - from,
                ),
            () => update({ selected, episode: -1 }),
        );
    }

    /** @param {KeyboardEvent} event */
    onKey({ key }) {
        const [from, to] = this.span;
        const direction = { ArrowLeft: -1, ArrowRight: 1 }[key];
        const factor = { "+": 2, "=": 2, "-": 1 / 2 }[key];
        if (direction) this.show(from + (direction * (to - from)) / 4, to - from);
        if (factor) this.magnify(factor);
        return !!(direction || factor);
    }
}
