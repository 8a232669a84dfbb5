// The slice as a tree of calls, from the callers down or inverted. Only the branches that are looked at
// are built, which keeps inversion cheap for deep stacks and for many.

const MOST_HITS = 500;

/** @param {number} label @param {Branch | null} parent @returns {Branch} */
function newBranch(label, parent) {
    const depth = parent ? parent.depth + 1 : 0;
    return { label, parent, depth, self: 0, total: 0, start: 0, nodes: [], amounts: [], children: null };
}

/** The labels from below the root to a branch. @param {Branch} branch */
function pathOf(branch) {
    const path = [];
    for (; branch.parent; branch = branch.parent) path.push(branch.label);
    return path.reverse();
}

/** @param {Branch} branch */
const funcOf = (branch) => profile.labels[branch.label].func;

/** The changes of state that select a branch. @param {Branch} branch */
const selecting = (branch) => ({ selected: funcOf(branch), frame: pathOf(branch), episode: -1 });

/** @param {Branch} branch */
function describeBranch(branch) {
    if (profile.changes) return describeChange(changeOfBranch(branch));
    const self = branch.self ? `, self ${describeAmount(branch.self)}` : "";
    return `Total ${describeAmount(branch.total)}${self}`;
}

class CallTree {
    /**
     * @param {boolean} inverted
     * @param {Uint8Array | null} tops if inverted, the labels to start from in place of the sampled ones
     * @param {Branch | null} scope if inverted, the branch of a plain tree whose stacks it is to hold
     */
    constructor(inverted, tops = null, scope = null) {
        this.inverted = inverted;
        this.tops = tops;
        this.scope = scope;
        this.keys = nodeKeys();
        /** @type {Branch} */
        this.root = { ...newBranch(0, null), total: scope?.total ?? slice.sum, nodes: [0], amounts: [0] };
        /** @type {{found: Uint8Array | null, branches: Branch[]}} */
        this.lastSearch = { found: null, branches: [] };
    }

    /** The weight that an inverted tree starts with at each node. */
    innermostAmounts() {
        const { count, parent, end } = profile.nodes;
        const { tops, scope } = this;
        const own = tops || (scope && profile.labels[scope.label].isKernel) ? slice.leaves : slice.self;
        const amounts = scope ? new Float64Array(count) : own.slice();
        for (const node of scope?.nodes ?? []) amounts.set(own.subarray(node, end[node]), node);
        for (let node = count - 1; tops && node > 0; node--) {
            if (tops[this.keys[node]]) continue;
            amounts[parent[node]] += parent[node] && amounts[node];
            amounts[node] = 0;
        }
        return amounts;
    }

    /**
     * Visits the nodes that are one step further from the root.
     * @param {Branch} branch @param {(node: number, amount: number) => void} visit
     */
    step(branch, visit) {
        const { count, parent, end, func } = profile.nodes;
        if (branch === this.root && this.inverted) {
            this.innermostAmounts().forEach((amount, node) => visit(node, amount));
        } else if (branch === this.root && state.focus) {
            for (let node = 1; node < count; node = func[node] === state.focus ? end[node] : node + 1)
                if (func[node] === state.focus) visit(node, slice.total[node]);
        } else if (this.inverted) {
            branch.nodes.forEach((node, i) => parent[node] && visit(parent[node], branch.amounts[i]));
        } else {
            for (const node of branch.nodes)
                for (let child = node + 1; child < end[node]; child = end[child])
                    visit(child, slice.total[child]);
        }
    }

    /** The heaviest first. @param {Branch} branch */
    childrenOf(branch) {
        if (branch.children) return branch.children;
        /** @type {Map<number, Branch>} */
        const byLabel = new Map();
        this.step(branch, (node, amount) => {
            if (!amount) return;
            let child = byLabel.get(this.keys[node]);
            if (!child) byLabel.set(this.keys[node], (child = newBranch(this.keys[node], branch)));
            child.total += amount;
            if (!this.inverted || branch === this.root) child.self += Math.min(slice.self[node], amount);
            child.nodes.push(node);
            child.amounts.push(amount);
        });
        const children = [...byLabel.values()].sort((a, b) => b.total - a.total || a.label - b.label);
        let start = branch.start;
        for (const child of children) {
            child.start = start;
            start += child.total;
        }
        return (branch.children = children);
    }

    /**
     * As far along a path as this tree goes. A path that was made with lines also fits a tree without them,
     * and the reverse.
     * @param {number[]} path
     */
    follow(path) {
        let branches = [this.root];
        for (const label of path) {
            const children = branches.flatMap((branch) => this.childrenOf(branch));
            const { func, line } = profile.labels[label];
            const same = line ? children.filter((child) => child.label === label) : [];
            const next = same.length ? same : children.filter((child) => funcOf(child) === func);
            if (!next.length) break;
            branches = next;
        }
        return branches.reduce((best, branch) => (branch.total > best.total ? branch : best));
    }

    /** The end of the heaviest path from a branch. @param {Branch} branch */
    heaviestLeaf(branch) {
        while (this.childrenOf(branch).length) branch = this.childrenOf(branch)[0];
        return branch;
    }

    /**
     * The heaviest branches whose labels pass a test; in an inverted tree, only those at its top.
     * @param {(label: number) => unknown} test @param {number} most
     */
    find(test, most) {
        if (this.inverted)
            return this.childrenOf(this.root)
                .filter((child) => test(child.label))
                .slice(0, most);
        const { nodes } = profile;
        const passing = [];
        for (let node = 1; node < nodes.count; node++)
            if (slice.total[node] && test(this.keys[node]) && slice.isFocused(node)) passing.push(node);
        /** @type {Set<Branch>} */
        const branches = new Set();
        for (const node of passing.sort((a, b) => slice.total[b] - slice.total[a])) {
            const path = nodes.pathTo(node);
            const first = state.focus ? path.findIndex((outer) => nodes.func[outer] === state.focus) : 0;
            if (branches.add(this.follow(path.slice(first).map((step) => this.keys[step]))).size === most)
                break;
        }
        return [...branches].sort((a, b) => b.total - a.total);
    }

    /** The branches that the search matches. */
    get hits() {
        const { found } = search;
        if (found !== this.lastSearch.found)
            this.lastSearch = { found, branches: found ? this.find((label) => found[label], MOST_HITS) : [] };
        return this.lastSearch.branches;
    }

    /** A branch of a function: beside `near` if there is one, or else the heaviest. @param {number} func */
    branchOf(func, near = this.root) {
        const neighbours = [...this.childrenOf(near), near.parent ?? near];
        return (
            neighbours.find((branch) => funcOf(branch) === func) ??
            this.find((label) => profile.labels[label].func === func, 1)[0]
        );
    }

    /** The root if the selected function is not in this tree. */
    get selected() {
        const branch = this.follow(state.selected ? state.frame : []);
        return funcOf(branch) === state.selected ? branch : (this.branchOf(state.selected) ?? this.root);
    }
}
