// The page of `eprof diff`. Its two events are the new runs and the old ones.

/**
 * Reads the changes, and adds the samples from which the graph is drawn.
 * @param {Names} names @param {Comparison} diff @param {Columns} columns @param {Nodes} nodes
 */
function readChanges(names, diff, columns, nodes) {
    const paths = tableOf(columns, "path", "before", "after", "isSignificant");
    const { parent } = tableOf(columns, "node", "parent");
    const { count } = nodes;
    const period = Float64Array.from([...paths.after, ...paths.before]);
    for (let node = 1; node < count; node++) {
        period[node - parent[node]] -= paths.after[node];
        period[count + node - parent[node]] -= paths.before[node];
    }
    /** @param {(own: number, index: number) => number} value */
    const column = (value) => period.map(value);
    for (const zeros of ["weight.thread", "weight.charged", "sample.step", "sample.cpu", "sample.count"])
        columns.set(
            zeros,
            column(() => 0),
        );
    columns.set(
        "weight.event",
        column((_, i) => Number(i >= count)),
    );
    columns.set(
        "weight.node",
        column((_, i) => i % count),
    );
    columns.set(
        "sample.weight",
        column((_, i) => i),
    );
    columns.set(
        "sample.period",
        column((own, i) => (i % count ? Math.max(own, 0) : 0)),
    );
    const side = { unit: diff.unit, frequency: 0, isEstimate: false, hasCallers: true };
    names.events = ["New widths", "Old widths"].map((name) => ({ ...side, name, kind: "count" }));
    names.mainEvent = 0;
    const inFile = new Int32Array(count);
    nodes.renumbered.forEach((node, old) => (inFile[node] = old));
    return { paths, inFile, labels: tableOf(columns, "label", "before", "after", "isSignificant") };
}

/** @param {Branch} branch @returns {Change} */
function changeOfBranch(branch) {
    const change = { before: 0, after: 0, isSignificant: false };
    if (!profile.changes || !branch.parent) return profile.names.diff ?? change;
    const { paths, inFile } = profile.changes;
    for (const node of branch.nodes) {
        change.before += paths.before[inFile[node]];
        change.after += paths.after[inFile[node]];
        change.isSignificant ||= paths.isSignificant[inFile[node]] > 0;
    }
    return change;
}

/** Without its callees. @param {number} id @returns {Change} */
function changeOfLabel(id) {
    const table = profile.changes?.labels;
    return {
        before: table?.before[id] ?? 0,
        after: table?.after[id] ?? 0,
        isSignificant: !!table?.isSignificant[id],
    };
}

/** @param {Change} change */
const verdictOf = ({ before, after, isSignificant }) =>
    !isSignificant ? "noise" : after > before ? "slower" : "faster";

/** @param {number} difference @param {number} whole */
const formatGrowth = (difference, whole, digits = 1) =>
    `${difference < 0 ? "" : "+"}${((100 * difference) / (whole || 1)).toFixed(digits)}%`;

/** @param {Change} change */
function formatChange({ before, after }) {
    if (!before !== !after) return after ? "new" : "gone";
    if (after > 10 * before) return `×${Math.round(after / before)}`;
    return formatGrowth(after - before, before, after < 2 * before ? 1 : 0);
}

/** @param {Change} change */
function describeChange(change) {
    const [before, after] = [change.before, change.after].map(formatAmount);
    return `${before} to ${after}: ${formatChange(change)}, ${verdictOf(change)}`;
}

/** Red for slower and blue for faster, the deeper the more; grey for noise. @param {Change} change */
function colorOfChange({ before, after, isSignificant }) {
    if (!isSignificant) return themeColor("noise");
    const strength = Math.min(Math.abs(after - before) / (before || 1), 1);
    return `hsl(${after > before ? 4 : 214} 80% ${state.dark ? 26 + 14 * strength : 86 - 16 * strength}%)`;
}

/** @param {Comparison} diff */
function describeComparison(diff) {
    const whole = diff.isScaled
        ? "The new figures are scaled to the old total."
        : `The whole, in ${diff.subject}: ${describeChange(diff)}.`;
    return `${diff.trouble ? `Not comparable: ${diff.trouble}.` : whole} ${sentence(diff.resolution)}`;
}

/**
 * The changes of functions, without their callees. Those beyond noise come first.
 * @type {typeof COST_COLUMNS}
 */
const CHANGE_COLUMNS = {
    head: () =>
        make(
            "div",
            "row",
            ...["Verdict", "Change"].map((title) => sortButton(title, "")),
            ...["Of whole", "Old", "New"].map((title) => sortButton(title, "amount")),
            sortButton("Function", "name"),
            sortButton("Library", "library"),
        ),
    list() {
        const { labels, names } = profile;
        const changes = labels.map((_, id) => changeOfLabel(id));
        /** @param {number} id */
        const growth = (id) => changes[id].after - changes[id].before;
        /** @param {number} id @param {boolean} isSelected */
        const makeRow = (id, isSelected) => {
            const [change, verdict] = [changes[id], verdictOf(changes[id])];
            const amounts = [
                formatGrowth(growth(id), names.diff?.before ?? 0, 2),
                ...[change.before, change.after].map(formatAmount),
            ];
            const cells = [
                ...[verdict, formatChange(change)].map((text) => make("span", verdict, text)),
                ...amounts.map((text) => make("span", "amount", text)),
                nameCell(id),
                make("span", "library", labels[id].library),
            ];
            return gridRow(cells, isSelected);
        };
        const ids = [...labels.keys()].filter((id) => changes[id].before || changes[id].after);
        ids.sort(
            (a, b) =>
                +changes[b].isSignificant - +changes[a].isSignificant ||
                Math.abs(growth(b)) - Math.abs(growth(a)),
        );
        /** @type {Record<string, (id: number) => number | string>} */
        const orders = {
            Verdict: (id) => +changes[id].isSignificant * Math.sign(growth(id)),
            Change: (id) => growth(id) / changes[id].before,
            "Of whole": growth,
            Old: (id) => changes[id].before,
            New: (id) => changes[id].after,
            Function: (id) => labels[id].text,
            Library: (id) => labels[id].library,
        };
        return { ids, orders, makeRow };
    },
};
