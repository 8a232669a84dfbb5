// A list that makes elements only for the rows in sight, and the cells that lists share.

const ROW_HEIGHT = 22;
const NAME_ENDING = 8;

class RowList {
    /**
     * @param {string} id
     * @param {(index: number, first: number, last: number) => HTMLElement} makeRow
     * @param {(index: number, event?: MouseEvent) => void} onMove
     */
    constructor(id, makeRow, onMove) {
        this.element = byId(id);
        this.head = make("div", "head");
        this.body = make("div", "");
        this.element.append(this.head, this.body);
        this.makeRow = makeRow;
        this.onMove = onMove;
        this.rowHeight = ROW_HEIGHT;
        this.count = 0;
        this.cursor = -1;
        /** @type {unknown} */
        this.item = null;
        this.element.onscroll = () => this.draw();
        this.body.onclick = (event) => {
            const row = /** @type {Element} */ (event.target).closest("[data-row]");
            if (row) onMove((this.cursor = Number(row.getAttribute("data-row"))), event);
        };
    }

    draw(count = this.count) {
        this.count = count;
        Object.assign(this.body.style, { height: `${count * this.rowHeight}px`, paddingTop: "0" });
        const first = Math.floor(this.element.scrollTop / this.rowHeight);
        const last = Math.min(count, first + Math.ceil(this.element.clientHeight / this.rowHeight) + 1);
        const rows = [];
        for (let index = first; index < last; index++) {
            const row = this.makeRow(index, first, last);
            row.dataset.row = `${index}`;
            row.id = `${this.element.id}-${index}`;
            row.classList.toggle("cursor", index === this.cursor);
            rows.push(row);
        }
        this.body.style.paddingTop = `${first * this.rowHeight}px`;
        this.body.replaceChildren(...rows);
        this.element.setAttribute("aria-activedescendant", `${this.element.id}-${this.cursor}`);
    }

    scrollToCursor() {
        const top = this.cursor * this.rowHeight;
        const room = this.element.clientHeight - this.head.offsetHeight;
        this.element.scrollTop = clamp(this.element.scrollTop, top + this.rowHeight - room, top);
    }

    /** @param {number} index */
    moveTo(index) {
        if (!this.count) return;
        this.cursor = clamp(index, 0, this.count - 1);
        this.scrollToCursor();
        this.onMove(this.cursor);
    }

    /**
     * Draws new rows, and scrolls to the top, or else to the cursor if its item is another than before.
     * @param {number} count @param {number} cursor @param {unknown} item @param {boolean} startsOver
     */
    show(count, cursor, item, startsOver) {
        this.cursor = cursor;
        this.body.style.height = `${count * this.rowHeight}px`;
        if (startsOver) this.element.scrollTop = 0;
        else if (cursor >= 0 && item !== this.item) this.scrollToCursor();
        this.item = item;
        this.draw(count);
    }

    /** @param {KeyboardEvent} event */
    onKey({ key }) {
        const page = Math.floor(this.element.clientHeight / this.rowHeight) - 2;
        /** @type {Record<string, number>} */
        const steps = {
            ArrowUp: -1,
            ArrowDown: 1,
            PageUp: -page,
            PageDown: page,
            Home: -Infinity,
            End: Infinity,
        };
        if (key in steps) this.moveTo(this.cursor + steps[key]);
        return key in steps;
    }
}

/** @param {number} amount */
function shareCell(amount, whole = slice.sum) {
    const cell = make("span", "share", amount ? formatShare(amount, whole) : "");
    cell.style.setProperty("--share", `${(100 * amount) / whole}%`);
    return cell;
}

/** @param {string} color */
function makeSwatch(color) {
    const swatch = make("span", "swatch");
    swatch.style.background = color;
    return swatch;
}

/** @param {number} id */
function nameCell(id) {
    const label = profile.labels[id];
    // A long name loses its middle, since many differ only at the end.
    const cutAt = label.text.length > 2 * NAME_ENDING ? -NAME_ENDING : label.text.length;
    const parts = [make("span", "start", label.text.slice(0, cutAt)), label.text.slice(cutAt)];
    const cell = make(
        "span",
        search.found?.[id] ? "name function match" : "name function",
        makeSwatch(colorOf(label)),
        ...parts,
    );
    if (label.isInlined) cell.append(make("small", "", " inlined"));
    cell.title = label.text;
    return cell;
}

/** @param {HTMLElement[]} cells @param {boolean} isSelected */
function gridRow(cells, isSelected) {
    const row = make("div", "row", ...cells);
    row.role = "row";
    row.ariaSelected = `${isSelected}`;
    for (const cell of cells) cell.role = "gridcell";
    return row;
}
