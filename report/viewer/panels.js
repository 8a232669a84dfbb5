// The side panel: the selected function's callers, callees and lines, or the selected wait or span.

const PANEL_ROWS = 30;

/** @param {number} func */
function showFunction(func) {
    const view = views.get(state.tab);
    if (view?.showFunction) view.showFunction(func);
    else update({ selected: func, episode: -1 });
}

/**
 * A list of labels, in which each row selects its function.
 * @param {string} title @param {number[]} ids @param {(id: number) => HTMLElement[]} cellsOf
 */
function panelList(title, ids, cellsOf) {
    const shown = state.expanded === title ? ids : ids.slice(0, PANEL_ROWS);
    const rows = shown.map((id) => {
        const row = make("button", "row", ...cellsOf(id));
        row.onclick = () => {
            if (title === "Lines") return showTab("source");
            showFunction(profile.labels[id].func);
            byId("details").querySelector("button")?.focus({ preventScroll: true });
        };
        return row;
    });
    if (shown.length < ids.length)
        rows.push(
            makeButton(`and ${formatCount(ids.length - shown.length)} more`, () =>
                update({ expanded: title }),
            ),
        );
    const section = make("section", "", make("h3", "", title));
    for (const row of rows) section.append(row);
    return rows.length ? section : "";
}

/** The heaviest first. @param {string} title @param {number[]} ids @param {Float64Array} amounts */
function costList(title, ids, amounts, cellOf = nameCell) {
    const sorted = ids.filter((id) => amounts[id]).sort((a, b) => amounts[b] - amounts[a]);
    return panelList(title, sorted, (id) => [shareCell(amounts[id]), cellOf(id)]);
}

/** @param {number} id */
function lineCell(id) {
    const { file, line } = profile.labels[id];
    const cell = make("span", "name", `${file.split("/").pop()}:${line}`);
    cell.title = `${file}:${line}`;
    return cell;
}

/** @param {string} title */
function panelHead(title) {
    const close = makeButton("✕", () => update(state.episode < 0 ? { selected: 0 } : { episode: -1 }));
    return make(
        "div",
        "title",
        make("h2", "", title),
        Object.assign(close, { ariaLabel: "Close", id: "close" }),
    );
}

function copyName() {
    const { name } = profile.labels[state.selected];
    const tell = (/** @type {string} */ text) => (byId("status").textContent = text);
    if (state.selected)
        navigator.clipboard.writeText(name).then(
            () => tell(`Copied ${name}`),
            (error) => tell(`Cannot copy: ${error}`),
        );
}

/** @param {number} selected */
function functionDetails(selected) {
    const { func, parent, label } = profile.nodes;
    const { total, self } = slice.functions;
    const callers = slice.sumBy((node) => (func[node] === selected ? func[parent[node]] : 0));
    const callees = slice.sumBy((node) => (func[parent[node]] === selected ? func[node] : 0));
    const lines = slice.sumBy((node) =>
        func[node] === selected && label[node] !== selected ? label[node] : 0,
    );
    const own = profile.changes ? describeChange(changeOfLabel(selected)) : describeAmount(self[selected]);
    const buttons = [makeButton("Copy name", copyName)];
    if (!profile.changes)
        buttons.push(
            makeButton(state.focus === selected ? "Stop focusing" : "Focus", toggleFocus),
            makeButton("Source", () => showTab("source")),
        );
    return [
        panelHead(profile.labels[selected].name),
        make("small", "", describePlace(profile.labels[selected])),
        make("p", "", `Total ${describeAmount(total[selected])}`),
        make("p", "", `Self ${own}`),
        make("p", "buttons", ...buttons),
        profile.changes ? "" : costList("Lines", lines.keys, lines.total, lineCell),
        costList("Callers", callers.keys, callers.total),
        costList("Callees", callees.keys, callees.total),
    ];
}

/** @param {number} id */
function episodeDetails(id) {
    const { node, culpritNode } = profile.episodes;
    /** @param {string} title @param {number} leaf */
    const stackList = (title, leaf) => panelList(title, userFrames(leaf), (label) => [nameCell(label)]);
    return [
        panelHead(episodeName(id)),
        ...describeEpisode(id).map((line) => make("p", "", line)),
        make(
            "p",
            "buttons",
            makeButton("Use as the range", () => chooseEpisode(id)),
        ),
        stackList("Stack", node[id]),
        stackList("The waker's stack", culpritNode[id]),
    ];
}

/** @param {boolean} isNewSubject */
function renderDetails(isNewSubject) {
    const panel = byId("details");
    const { keys, self } = slice.functions;
    const scrollTop = isNewSubject ? 0 : panel.scrollTop;
    panel.classList.toggle("idle", !state.selected && state.episode < 0);
    if (state.episode >= 0) panel.replaceChildren(...episodeDetails(state.episode));
    else if (state.selected) panel.replaceChildren(...functionDetails(state.selected));
    else
        panel.replaceChildren(
            make("h2", "", "Hottest functions"),
            costList("Without their callees", keys, self),
        );
    panel.scrollTop = scrollTop;
}
