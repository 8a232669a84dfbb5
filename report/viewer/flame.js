// The flame graph, with its root at the top. It draws only the rows in sight, on a canvas that stays put.

const FRAME_HEIGHT = 19;
const NARROWEST_FRAME = 0.5;
const READABLE_FRAME = 40;
/** After this long, the rows that are out of sight wait until they are scrolled to. */
const LAYOUT_MILLISECONDS = 80;

/** @implements {View} */
class FlameGraph {
    constructor() {
        this.element = byId("flame");
        this.canvas = document.createElement("canvas");
        this.content = make("div", "", this.canvas);
        this.element.append(this.content);
        this.plainTree = this.tree = new CallTree(false);
        this.zoomed = this.tree.root;
        this.selected = this.tree.root;
        /** What the last drawing was made from. */
        this.drawn = { ...state };
        /**
         * The frames that are wide enough, by depth. The last row is empty once all are known.
         * @type {Branch[][]}
         */
        this.rows = [];
        this.width = 0;
        this.element.onscroll = () => this.draw();
        this.canvas.onmousemove = (event) => this.hover(event);
        this.canvas.onmouseleave = (event) => showTooltip(event);
        this.canvas.onclick = (event) => update(selecting(this.frameAt(event) ?? this.tree.root));
        this.canvas.ondblclick = (event) => update(this.zoomingTo(this.frameAt(event) ?? this.zoomed));
    }

    /** It holds the stacks that the plain graph is zoomed to, and starts from matches that it would lack. */
    invertedTree() {
        const scope = this.plainTree.follow(state.zoom);
        const tree = new CallTree(true, null, scope.parent && scope);
        return !search.found || search.problem || tree.hits.length
            ? tree
            : new CallTree(true, search.found, tree.scope);
    }

    /** @param {boolean} isStale */
    render(isStale) {
        const { drawn, zoomed, element } = this;
        /** @param {(keyof State)[]} keys */
        const changed = (...keys) => keys.some((key) => drawn[key] !== state[key]);
        if (isStale) this.plainTree = new CallTree(false);
        if (!state.inverted) this.tree = this.plainTree;
        else if (isStale || changed("inverted", "zoom", "query")) this.tree = this.invertedTree();
        this.zoomed = this.tree.follow(state.inverted ? state.invertedZoom : state.zoom);
        this.selected = this.tree.selected;
        if (zoomed !== this.zoomed || this.width !== element.clientWidth) this.rows = [];
        this.width = element.clientWidth;
        if (changed("inverted", "zoom", "invertedZoom")) this.scrollTo(this.zoomed, 0);
        if (changed("selected", "frame") && this.isLaidOut(this.selected))
            this.scrollTo(
                state.selected ? this.selected : this.zoomed,
                state.selected ? element.scrollTop : 0,
            );
        this.drawn = { ...state };
        this.draw();
    }

    /**
     * As near to `wanted` as keeps a branch, and some of its callees, in sight.
     * @param {Branch} branch @param {number} wanted
     */
    scrollTo(branch, wanted) {
        const { clientHeight } = this.element;
        const top = branch.depth * FRAME_HEIGHT;
        const below = branch === this.zoomed ? clientHeight / 2 : FRAME_HEIGHT;
        this.layOut(Math.ceil((top + clientHeight) / FRAME_HEIGHT));
        this.element.scrollTop = clamp(wanted, top + below - clientHeight, top);
    }

    /** @param {Branch} branch */
    isLaidOut(branch) {
        this.layOut(branch.depth + 1);
        return this.rows[branch.depth]?.includes(branch);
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
        // A match that is too thin to draw gets a mark in its place.
        pen.globalAlpha = 1;
        pen.fillStyle = match;
        for (const hit of this.tree.hits) {
            const [x, width] = this.placeOf(hit);
            if (width < 2 && x >= 0 && x < this.width)
                pen.fillRect(x, hit.depth * FRAME_HEIGHT, 2, FRAME_HEIGHT - 1);
        }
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
        const isMatch = search.found?.[branch.label];
        pen.globalAlpha = !isMatch && (search.found || branch.depth < this.zoomed.depth) ? 0.5 : 1;
        pen.fillStyle = isMatch
            ? match
            : profile.changes
              ? colorOfChange(changeOfBranch(branch))
              : colorOf(label);
        pen.fillRect(x, y, width > 2 ? width - 1 : width, FRAME_HEIGHT - 1);
        pen.globalAlpha = 1;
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

    /** @param {Branch} branch @returns {Partial<State>} */
    zoomingTo(branch) {
        return state.inverted ? { invertedZoom: pathOf(branch) } : { zoom: pathOf(branch), invertedZoom: [] };
    }

    /**
     * Selects a branch, and zooms to a caller if it is out of sight or narrower than `least` pixels.
     * @param {Branch} branch
     */
    reveal(branch, least = 0) {
        let outer = branch;
        while (outer.parent && outer.parent.total < 8 * branch.total) outer = outer.parent;
        const isInSight = this.isLaidOut(branch) && this.placeOf(branch)[1] >= least;
        update({ ...selecting(branch), ...(isInSight ? {} : this.zoomingTo(outer)) });
    }

    /** @param {number} func */
    showFunction(func) {
        const branch = this.tree.branchOf(func, this.selected);
        if (branch) this.reveal(branch, READABLE_FRAME);
        else update({ selected: func, episode: -1 });
    }

    /** @returns {[number, number]} */
    hits() {
        return [this.tree.hits.length, this.tree.hits.indexOf(this.selected)];
    }

    /** @param {number} index */
    showHit(index) {
        this.reveal(this.tree.hits[index], READABLE_FRAME);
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
        if (key === "Enter") update(this.zoomingTo(selected));
        else if (key in moves) this.reveal(moves[key]() ?? selected);
        return key === "Enter" || key in moves;
    }
}
