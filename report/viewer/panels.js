// The selected function's callers, callees and lines, and the recording's quality.

const PANEL_ROWS = 30;
const INTERNAL_FACTS = /^(start|pac_mask|options|ring_limit|time_.*|unsampled_.*)$/;

/**
 * Lists the heaviest labels; each row selects its function.
 * @param {string} title @param {number[]} ids @param {Float64Array} amounts
 */
function panelList(title, ids, amounts, cellOf = nameCell) {
    const sorted = ids.filter((id) => amounts[id]).sort((a, b) => amounts[b] - amounts[a]);
    const rows = sorted.slice(0, PANEL_ROWS).map((id) => {
        const row = make("button", "row", shareCell(amounts[id]), cellOf(id));
        row.onclick = () => {
            update({ selected: profile.labels[id].func });
            byId("details").querySelector("button")?.focus();
        };
        return row;
    });
    if (sorted.length > PANEL_ROWS)
        rows.push(make("small", "", `and ${formatCount(sorted.length - PANEL_ROWS)} more`));
    return rows.length ? make("section", "", make("h3", "", title), ...rows) : "";
}

/** @param {number} id */
function lineCell(id) {
    const { file, line } = profile.labels[id];
    const cell = make("span", "name", `${file.split("/").pop()}:${line}`);
    cell.title = `${file}:${line}`;
    return cell;
}

function renderDetails() {
    const panel = byId("details");
    const { selected } = state;
    const { functions } = slice;
    panel.classList.toggle("idle", !selected);
    if (!selected) {
        const hottest = panelList("Without their callees", functions.keys, functions.self);
        return panel.replaceChildren(make("h2", "", "Hottest functions"), hottest);
    }
    const { func, parent, label } = profile.nodes;
    const callers = slice.sumBy((node) => (func[node] === selected ? func[parent[node]] : 0));
    const callees = slice.sumBy((node) => (func[parent[node]] === selected ? func[node] : 0));
    const lines = slice.sumBy((node) =>
        func[node] === selected && label[node] !== selected ? label[node] : 0,
    );
    const focusButton = make(
        "button",
        "",
        state.focus === selected ? "Stop focusing" : "Focus on this function",
    );
    focusButton.onclick = () => {
        toggleFocus();
        byId(state.tab).focus();
    };
    panel.replaceChildren(
        make("h2", "", profile.labels[selected].name),
        make("small", "", describePlace(profile.labels[selected])),
        make("p", "", `Total ${describeAmount(functions.total[selected])}`),
        make("p", "", `Self ${describeAmount(functions.self[selected])}`),
        focusButton,
        panelList("Lines", lines.keys, lines.total, lineCell),
        panelList("Callers", callers.keys, callers.total),
        panelList("Callees", callees.keys, callees.total),
    );
}

/** @param {string} clause */
function sentence(clause) {
    return `${clause.replace(/^./, (first) => first.toUpperCase())}.`;
}

/** Of the event and the weight that are shown; negative without call graphs. */
function completePercent() {
    return profile.names.events[state.event]?.[state.byPeriod ? 3 : 4] ?? -1;
}

/** A few words for each thing that is wrong, with what to do about it. */
function recordingProblems() {
    const { samples, finished, inputs, findings, forMoreSamples } = profile.names;
    const damaged = inputs.reduce((sum, input) => sum + input[1], 0);
    const complete = completePercent();
    /** @type {[boolean, string, string][]} */
    const checks = [
        [!samples, "No samples", sentence(`export with fewer filters, or ${forMoreSamples}`)],
        [!finished, "Unfinished", "The recording was cut off, so its last second may be missing."],
        [damaged > 0, `${formatCount(damaged)} damaged bytes`, "Copy the trace from the device again."],
    ];
    for (const [title, text, isWarning] of findings) checks.push([!!isWarning, title, sentence(text)]);
    checks.push([
        complete >= 0 && complete < 99,
        `${(100 - complete).toFixed(1)}% cut stacks`,
        "Their outer callers are missing; they stand under [truncated].",
    ]);
    return checks.filter(([applies]) => applies).map(([, ...words]) => words);
}

/**
 * Nothing, when there are no rows.
 * @param {string} title
 * @param {string[]} headings
 * @param {string[][]} rows
 */
function qualityTable(title, headings, rows) {
    /** @param {string} tag @param {string[]} cells */
    const makeRow = (tag, cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
    const table = make("table", "", makeRow("th", headings));
    for (const row of rows) table.append(makeRow("td", row));
    return rows.length ? make("section", "", make("h2", "", title), table) : "";
}

/** @param {[string, string]} fact */
function formatFact([key, value]) {
    const name = key
        .replaceAll("_", " ")
        .replace(/\bcpu/, "CPU")
        .replace(/^./, (first) => first.toUpperCase());
    if (key === "date") return [name, new Date(Number(value) / 1e6).toLocaleString()];
    return [name, /_time$/.test(key) ? formatTime(Number(value)) : value];
}

function renderQuality() {
    const { samples, lost, cuts, findings, notes, gauges, markers, facts, inputs } = profile.names;
    const problems = recordingProblems();
    const complete = completePercent();
    const whole = complete < 0 ? "no call graphs" : `${complete.toFixed(1)}% complete stacks`;
    Object.assign(byId("verdict"), {
        textContent: problems[0]?.[0] ?? whole,
        className: problems.length ? "bad" : "good",
    });
    const readings = gauges.map(([name, isFrequency, ...values]) => [
        name,
        ...values.map((value) =>
            isFrequency ? `${formatCount(value / 1000)} MHz` : `${(value / 1000).toFixed(1)} °C`,
        ),
    ]);
    byId("quality").replaceChildren(
        make("h2", "", "The whole recording"),
        make("p", "", `${formatCount(samples)} samples, ${whole}, ${formatCount(lost)} lost.`),
        ...problems.map(([what, advice]) => make("p", "", make("b", "bad", `${what}. `), advice)),
        ...findings.filter(([, , isWarning]) => !isWarning).map(([, text]) => make("p", "", sentence(text))),
        qualityTable(
            "Cut stacks",
            ["Samples", "Stopped in", "Why", "Fix"],
            cuts
                .filter((cut) => cut[5] === state.event)
                .map(([library, cause, fix, count, percent]) => [
                    `${formatCount(count)} (${percent.toFixed(1)}%)`,
                    library,
                    cause,
                    fix,
                ]),
        ),
        qualityTable(
            "The recorder's notes",
            [],
            notes.map((note) => [note]),
        ),
        qualityTable("CPU frequency and temperature", ["Sensor", "Lowest", "Mean", "Highest"], readings),
        qualityTable(
            "Markers",
            [],
            markers.map(([text, time]) => [formatTime(time), text]),
        ),
        qualityTable(
            "About",
            [],
            [
                ...inputs.map(([path]) => ["File", path]),
                ...facts.filter(([key]) => !INTERNAL_FACTS.test(key)).map(formatFact),
            ],
        ),
    );
}
