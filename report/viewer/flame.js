// The flame graph, with its root at the top. It draws only the rows in sight, on a canvas that stays put.

const FRAME_HEIGHT = 19;
const NARROWEST_FRAME = 0.5;
/** After this long, the rows that are out of sight wait until they are scrolled to. */
const LAYOUT_MILLISECONDS = 80;

/** @implements {View} */
class FlameGraph {
    constructor() {
        this.element = byId("flame");
        this.canvas = document.createElement("canvas");
        this.content = make("div", "", this.canvas);
        this.element.append(this.content);
        this.tree = new CallTree(false);
        /** Paths outlast a change of filters. @type {{zoomed: number[], selected: number[]}} */
        this.paths = { zoomed: [], selected: [] };
        /** @type {Branch} */
        this.zoomed = this.tree.root;
        /** @type {Branch} */
        this.selected = this.tree.root;
        /**
         * The frames that are wide enough, by depth. The last row is empty once all are known.
         * @type {Branch[][]}
         */
        this.rows = [];
        this.width = 0;
        this.element.onscroll = () => this.draw();
        this.canvas.onmousemove = (event) => this.hover(event);
        this.canvas.onmouseleave = (event) => showTooltip(event);
        this.canvas.onclick = (event) => this.select(this.frameAt(event) ?? this.tree.root, false);
        this.canvas.ondblclick = (event) => this.zoom(this.frameAt(event) ?? this.zoomed);
    }

    /** @param {boolean} isStale */
    render(isStale) {
        if (isStale) {
            if (this.tree.inverted !== state.inverted || this.tree.keys !== nodeKeys()) {
                this.paths = { zoomed: [], selected: [] };
                this.element.scrollTop = 0;
            }
            this.tree = new CallTree(state.inverted);
            this.zoomed = this.tree.follow(this.paths.zoomed);
            this.selected = this.tree.follow(this.paths.selected);
        }
        if (isStale || this.width !== this.element.clientWidth) this.rows = [];
        this.width = this.element.clientWidth;
        this.draw();
    }

    /** @param {number} wanted the number of rows that must be there */
    layOut(wanted) {
        if (!this.rows.length) {
            for (let /** @type {Branch | null} */ branch = this.zoomed; branch; branch = branch.parent)
                this.rows.push([branch]);
            this.rows.reverse();
        }
        const least = (this.zoomed.total * NARROWEST_FRAME) / this.width;
        const deadline = performance.now() + LAYOUT_MILLISECONDS;
        let row = this.rows[this.rows.length - 1];
        while (row.length && (this.rows.length < wanted || performance.now() < deadline)) {
            row = row.flatMap((branch) =>
                this.tree.childrenOf(branch).filter((child) => child.total >= least),
            );
            this.rows.push(row);
        }
        this.content.style.height = `${this.rows.length * FRAME_HEIGHT}px`;
    }

    /** @param {Branch} branch @returns {[left: number, width: number]} */
    placeOf(branch) {
        if (branch.depth <= this.zoomed.depth) return [0, this.width];
        const scale = this.width / this.zoomed.total;
        return [(branch.start - this.zoomed.start) * scale, branch.total * scale];
    }

    draw() {
        const { scrollTop, clientHeight } = this.element;
        const last = Math.ceil((scrollTop + clientHeight) / FRAME_HEIGHT);
        this.layOut(last + 2);
        const pen = penFor(this.canvas, this.width, clientHeight);
        const [ink, match] = [themeColor("ink"), themeColor("match")];
        pen.translate(0, -scrollTop);
        for (const row of this.rows.slice(Math.floor(scrollTop / FRAME_HEIGHT), last))
            for (const branch of row) this.drawFrame(pen, branch, ink, match);
        byId("unzoom").hidden = !this.zoomed.parent;
    }

    /**
     * @param {CanvasRenderingContext2D} pen
     * @param {Branch} branch
     * @param {string} ink
     * @param {string} match
     */
    drawFrame(pen, branch, ink, match) {
        const label = profile.labels[branch.label];
        const [x, width] = this.placeOf(branch);
        const y = branch.depth * FRAME_HEIGHT;
        const isMatch = matches?.[branch.label];
        pen.globalAlpha = !isMatch && (matches || branch.depth < this.zoomed.depth) ? 0.5 : 1;
        pen.fillStyle = isMatch ? match : colorOf(label);
        pen.fillRect(x, y, width > 2 ? width - 1 : width, FRAME_HEIGHT - 1);
        pen.fillStyle = isMatch ? themeColor("back") : ink;
        if (width > 24) pen.fillText(fitText(pen, label.text, width - 8), x + 4, y + 13);
        if (state.selected && label.func === state.selected) {
            pen.strokeStyle = ink;
            pen.lineWidth = branch === this.selected ? 2 : 0.75;
            pen.strokeRect(x + 1, y + 1, Math.max(width - 3, 0), FRAME_HEIGHT - 3);
        }
    }

    /** @param {MouseEvent} event */
    frameAt(event) {
        const row = this.rows[Math.floor((event.offsetY + this.element.scrollTop) / FRAME_HEIGHT)];
        return row?.find((branch) => {
            const [x, width] = this.placeOf(branch);
            return event.offsetX >= x && event.offsetX < x + width;
        });
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const branch = this.frameAt(event);
        this.canvas.style.cursor = branch ? "pointer" : "";
        if (!branch) return showTooltip(event);
        const label = profile.labels[branch.label];
        const place = make("small", "", describePlace(label));
        showTooltip(event, make("b", "", label.text.slice(0, 600)), describeBranch(branch), place);
    }

    /** @param {Branch} branch */
    select(branch, scrolls = true) {
        this.selected = branch;
        this.paths.selected = pathOf(branch);
        this.layOut(branch.depth + 2);
        const { scrollTop, clientHeight } = this.element;
        const top = branch.depth * FRAME_HEIGHT;
        if (scrolls) this.element.scrollTop = clamp(scrollTop, top + 2 * FRAME_HEIGHT - clientHeight, top);
        announce(branch);
    }

    /** @param {Branch} branch */
    zoom(branch) {
        this.zoomed = branch;
        this.paths.zoomed = pathOf(branch);
        this.rows = [];
        this.draw();
    }

    /**
     * Selects a branch, and zooms to its caller if it is out of sight or too thin to read.
     * @param {Branch} branch
     */
    reveal(branch) {
        this.layOut(branch.depth + 1);
        if (!this.rows[branch.depth]?.includes(branch)) {
            let outer = branch;
            while (outer.parent && outer.parent.total < 20 * branch.total) outer = outer.parent;
            this.zoom(outer);
        }
        this.select(branch);
    }

    showMatch() {
        this.reveal(this.tree.heaviestMatch());
    }

    /** @param {KeyboardEvent} event */
    onKey({ key }) {
        const { selected, tree } = this;
        const row = this.rows[selected.depth] ?? [];
        /** @type {Record<string, () => Branch | null | undefined>} */
        const moves = {
            ArrowUp: () => selected.parent,
            ArrowDown: () => tree.childrenOf(selected)[0],
            ArrowLeft: () => row[row.indexOf(selected) - 1],
            ArrowRight: () => row[row.indexOf(selected) + 1],
            Home: () => tree.root,
            End: () => tree.heaviestLeaf(selected),
        };
        if (key === "Enter") this.zoom(selected);
        else if (key in moves) this.reveal(moves[key]() ?? selected);
        return key === "Enter" || key in moves;
    }
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
function fitText(pen, text, room) {
    let shown = text.slice(0, room / 3);
    for (let width; shown.length > 1 && (width = pen.measureText(shown).width) > room;)
        shown = `${text.slice(0, Math.max(0, Math.floor((shown.length * room) / width) - 1))}…`;
    return shown;
}
