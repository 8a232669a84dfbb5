// A function's lines beside their text, as `eprof annotate` shows them.

const CONTEXT_LINES = 3;

/** The command that writes this page again, with more options. @param {string} verb */
function commandLike(verb) {
    const { filters, inputs } = profile.names;
    const options = filters.map(([option, value]) => `--${option}${value && `=${shellWord(value)}`}`);
    const paths = new Set(inputs.map(([path]) => shellWord(path.replace(/#\d+$/, "").replace(/^-/, "./-"))));
    return make("pre", "", ["eprof", verb, ...options, ...paths].join(" "));
}

/**
 * By the label of each line. Code that was inlined into a line is that line's own.
 * @param {number} selected
 */
function lineCosts(selected) {
    const { count, func, label, parent } = profile.nodes;
    const { keys, total } = slice.sumBy((node) => (func[node] === selected ? label[node] : 0));
    const self = new Float64Array(total.length);
    for (let leaf = 1; leaf < count; leaf++) {
        let node = slice.leaves[leaf] && leaf;
        while (func[node] !== selected && profile.labels[func[node]].isInlined) node = parent[node];
        if (func[node] === selected) self[label[node]] += slice.leaves[leaf];
    }
    return { ids: keys.filter((id) => profile.labels[id].line), total, self };
}

/** @param {string} path @param {ReturnType<typeof lineCosts>} costs @param {number} whole */
function sourceListing(path, { ids, total, self }, whole) {
    const source = profile.names.sources?.find((file) => file.path === path);
    const hot = new Map(
        ids.filter((id) => profile.labels[id].file === path).map((id) => [profile.labels[id].line, id]),
    );
    const numbers = [...hot.keys()];
    const texts = new Map(
        source?.lines.filter(([number]) => numbers.some((near) => Math.abs(near - number) <= CONTEXT_LINES)),
    );
    const headings = ["Self", "Total", "Line"].map((title) => make("span", "", title));
    const listing = make("section", "", make("h3", "", path), make("div", "row heading", ...headings));
    if (source?.doubt) listing.append(make("p", "bad", source.doubt));
    let last = 0;
    for (const number of [...new Set([...numbers, ...texts.keys()])].sort((a, b) => a - b)) {
        const id = hot.get(number) ?? 0;
        const cells = [
            shareCell(self[id], whole),
            shareCell(total[id], whole),
            make("small", "", `${number}`),
        ];
        listing.append(
            make(
                "div",
                last && last + 1 < number ? "row apart" : "row",
                ...cells,
                make("code", "", texts.get(number) ?? ""),
            ),
        );
        last = number;
    }
    return { listing, isWhole: numbers.every((number) => texts.has(number)) || !!source?.doubt };
}

/** @implements {View} */
class SourceView {
    constructor() {
        this.shown = -1;
    }

    /** Without a selection, it takes the hottest function that has lines. @param {boolean} isStale */
    render(isStale) {
        const { labels } = profile;
        const withLines = new Set(labels.filter((label) => label.line).map((label) => label.func));
        const { keys, total } = slice.functions;
        const selected = state.selected || (keys.find((id) => withLines.has(id)) ?? keys[0] ?? 0);
        if (!isStale && selected === this.shown) return;
        this.shown = selected;
        const costs = lineCosts(selected);
        const heaviestFirst = costs.ids.sort((a, b) => costs.total[b] - costs.total[a]);
        const files = [...new Set(heaviestFirst.map((id) => labels[id].file))].map((path) =>
            sourceListing(path, costs, total[selected]),
        );
        const element = byId("source");
        element.replaceChildren(
            make("h2", "", labels[selected].name),
            ...files.map(({ listing }) => listing),
        );
        if (!withLines.size || (files.length && !profile.names.sources))
            element.append(
                make(
                    "p",
                    "",
                    "This page has no source text. Where the sources and the debug files are, run:",
                ),
                commandLike("export --lines -o page.html"),
            );
        else if (!files.length)
            element.append(
                make(
                    "p",
                    "",
                    "It has no lines: build with -g, and give the unstripped file with --debug-dir.",
                ),
            );
        else if (!files.every(({ isWhole }) => isWhole))
            element.append(
                make("p", "", "The page has the text of only the hot functions. For this one, run:"),
                commandLike(`annotate ${shellWord(labels[selected].name)}`),
            );
        element.scrollTop = 0;
    }
}
