// The trees and the function table.

const INDENT = 12;

/** What makes a table start again at its top. */
const tableArrangement = () => `${state.order} ${state.lines} ${state.query}`;

/** @param {number} id @param {number} total @param {number} self @param {boolean} isSelected */
function tableRow(id, total, self, isSelected, name = nameCell(id)) {
    /** @param {number} amount */
    const cells = (amount) => [shareCell(amount), make("span", "amount", amount ? formatAmount(amount) : "")];
    const library = make("span", "library", profile.labels[id].library);
    return gridRow([...cells(total), ...cells(self), name, library], isSelected);
}

/** @param {(title: string, className: string) => HTMLElement} makeCell */
function tableHead(makeCell) {
    const gap = () => make("span", "amount");
    const [total, self] = [makeCell("Total", ""), makeCell("Self", "")];
    return make(
        "div",
        "row",
        total,
        gap(),
        self,
        gap(),
        makeCell("Function", "name"),
        makeCell("Library", "library"),
    );
}

/** @implements {View} */
class TreeTable {
    /** @param {string} id @param {boolean} inverted */
    constructor(id, inverted) {
        this.tree = new CallTree(inverted);
        this.selected = this.tree.root;
        /** @type {OpenRows} */
        this.open = new Map();
        /** With each branch, the open rows among its siblings. @type {[Branch, OpenRows][]} */
        this.rows = [];
        this.arrangement = tableArrangement();
        this.list = new RowList(id, this.makeRow.bind(this), (index, event) => {
            const isTwisty = /** @type {Element | undefined} */ (event?.target)?.matches(".twisty");
            if (isTwisty || event?.detail === 2) this.toggle(index);
            else update(selecting(this.rows[index][0]));
        });
        this.list.head.append(tableHead((title, className) => make("span", className, title)));
    }

    /** A search puts its matches at the top of an inverted tree. @param {boolean} isStale */
    render(isStale) {
        const { inverted, tops } = this.tree;
        if (isStale || (inverted && tops !== search.found)) {
            this.tree = new CallTree(inverted, inverted ? search.found : null);
            if (!inverted) this.openFirstPath();
        }
        this.selected = this.tree.selected;
        this.openTo(this.selected);
        this.listRows();
        const cursor = this.rows.findIndex((row) => row[0] === this.selected);
        const startsOver = this.arrangement !== tableArrangement();
        this.arrangement = tableArrangement();
        this.list.show(this.rows.length, cursor, startsOver && search.found ? null : state.frame, startsOver);
    }

    /** Unless the user has opened something here, shows the start of the heaviest path. */
    openFirstPath() {
        let [branch] = this.tree.childrenOf(this.tree.root);
        if (!branch || this.open.has(branch.label)) return;
        while (branch.depth < 20 && this.tree.childrenOf(branch).length)
            [branch] = this.tree.childrenOf(branch);
        this.openTo(branch);
    }

    /** @param {Branch} branch */
    openTo(branch) {
        let open = this.open;
        for (const label of pathOf(branch).slice(0, -1)) {
            const inner = open.get(label) ?? new Map();
            open.set(label, inner);
            open = inner;
        }
    }

    listRows() {
        /** @type {[Branch, OpenRows][]} */
        const pending = [];
        /** @param {Branch[]} branches @param {OpenRows} open */
        const add = (branches, open) =>
            [...branches].reverse().forEach((branch) => pending.push([branch, open]));
        add(this.tree.childrenOf(this.tree.root), this.open);
        this.rows = [];
        for (let row; (row = pending.pop());) {
            this.rows.push(row);
            const inner = row[1].get(row[0].label);
            if (inner) add(this.tree.childrenOf(row[0]), inner);
        }
    }

    /**
     * Rows are indented from the shallowest in sight, so that depth never pushes them out.
     * @param {number} index @param {number} first @param {number} last
     */
    makeRow(index, first, last) {
        const [branch, open] = this.rows[index];
        const shallowest = Math.min(...this.rows.slice(first, last).map((row) => row[0].depth));
        const name = nameCell(branch.label);
        name.prepend(make("span", "twisty"));
        name.style.setProperty("--indent", `${(branch.depth - shallowest) * INDENT}px`);
        const row = tableRow(branch.label, branch.total, branch.self, index === this.list.cursor, name);
        row.ariaLevel = `${branch.depth}`;
        if (this.tree.childrenOf(branch).length) row.ariaExpanded = `${open.has(branch.label)}`;
        return row;
    }

    /** @param {number} index */
    toggle(index) {
        const [branch, open] = this.rows[index];
        if (!open.delete(branch.label)) open.set(branch.label, new Map());
        update(selecting(branch));
    }

    /** @param {number} func */
    showFunction(func) {
        const branch = this.tree.branchOf(func, this.selected);
        update(branch ? selecting(branch) : { selected: func, episode: -1 });
    }

    /** @returns {[number, number]} */
    hits() {
        return [this.tree.hits.length, this.tree.hits.indexOf(this.selected)];
    }

    /** @param {number} index */
    showHit(index) {
        update(selecting(this.tree.hits[index]));
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const { cursor } = this.list;
        if (cursor < 0) return this.list.onKey(event);
        const [branch, open] = this.rows[cursor];
        const isLeaf = !this.tree.childrenOf(branch).length;
        const isOpen = open.has(branch.label) && !isLeaf;
        if (event.key === "*") update(selecting(this.tree.heaviestLeaf(branch)));
        else if (event.key === "ArrowRight" && (isOpen || isLeaf)) this.list.moveTo(cursor + Number(isOpen));
        else if (event.key === "ArrowLeft" && !isOpen)
            update(selecting(branch.parent?.parent ? branch.parent : branch));
        else if (["Enter", "ArrowRight", "ArrowLeft"].includes(event.key)) this.toggle(cursor);
        else return this.list.onKey(event);
        return true;
    }
}

/** A heading that sorts by its column. @param {string} column @param {string} className */
function sortButton(column, className) {
    const first = /name|library/.test(className) ? column : `-${column}`;
    const other = first === column ? `-${column}` : column;
    const button = makeButton(column, () => update({ order: state.order === first ? other : first }));
    button.className = className;
    return button;
}

/** The costs of functions, in a profile. */
const COST_COLUMNS = {
    head: () => tableHead(sortButton),
    list() {
        const { labels, nodes } = profile;
        const { keys, total, self } = state.lines
            ? slice.sumBy((node) => nodes.label[node])
            : slice.functions;
        /** @type {Record<string, (id: number) => number | string>} */
        const orders = {
            Total: (id) => total[id],
            Self: (id) => self[id],
            Function: (id) => labels[id].text,
            Library: (id) => labels[id].library,
        };
        /** @param {number} id @param {boolean} isSelected */
        const makeRow = (id, isSelected) => tableRow(id, total[id], self[id], isSelected);
        return { ids: keys, orders, makeRow };
    },
};

/** @implements {View} */
class FunctionTable {
    /** @param {typeof COST_COLUMNS} columns */
    constructor(columns) {
        this.columns = columns;
        this.content = columns.list();
        /** @type {number[]} */
        this.rows = [];
        this.arrangement = "";
        /** @type {RowList} */
        this.list = new RowList(
            "functions",
            (index) => this.content.makeRow(this.rows[index], index === this.list.cursor),
            (index) => this.showHit(index),
        );
        this.list.head.append(columns.head());
    }

    /** @param {boolean} isStale */
    render(isStale) {
        const isNew = this.arrangement !== tableArrangement();
        if (isStale || isNew) this.listRows();
        const own = this.rows.indexOf(state.frame[state.frame.length - 1]);
        /** @param {number} id */
        const isSelected = (id) => profile.labels[id]?.func === state.selected;
        const cursor = isSelected(this.rows[own]) ? own : this.rows.findIndex(isSelected);
        this.list.show(this.rows.length, cursor, state.selected, isNew && !!this.arrangement);
        this.arrangement = tableArrangement();
    }

    listRows() {
        const [column, sign] = [state.order.replace("-", ""), state.order[0] === "-" ? -1 : 1];
        const { ids, orders } = (this.content = this.columns.list());
        const key = Object.hasOwn(orders, column) ? orders[column] : () => 0;
        this.rows = ids.filter((id) => !search.found || search.found[id]);
        this.rows.sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
        for (const button of this.list.head.querySelectorAll("button"))
            button.ariaSort = button.textContent !== column ? null : sign > 0 ? "ascending" : "descending";
    }

    /** @returns {[number, number]} */
    hits() {
        return [this.rows.length, this.list.cursor];
    }

    /** @param {number} index */
    showHit(index) {
        update({ selected: profile.labels[this.rows[index]].func, frame: [this.rows[index]], episode: -1 });
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        return this.list.onKey(event);
    }
}
