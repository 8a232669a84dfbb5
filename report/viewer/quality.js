// How far the figures can be trusted: the badge, the notice over the views, and the Quality view.

const ENOUGH_SAMPLES = 200;
const INTERNAL_FACTS = /^(start|uptime|pac_mask|options|ring_limit|time_.*|unsampled_.*)$/;

/** Of what is shown, rounded down so that 100 means all. */
function completePercent() {
    return slice.sum
        ? Math.floor((1000 * (slice.sum - slice.functions.total[LABEL_TRUNCATED])) / slice.sum) / 10
        : 100;
}

/** The options that filtered the page when it was exported, or "". */
const exportFilters = () => profile.names.filters.map((words) => `--${words.join(" ").trim()}`).join(" ");

/** A few words for each thing that is wrong, with what to do about it. */
function recordingProblems() {
    const { samples, finished, inputs, findings, forMoreSamples, diff } = profile.names;
    const damaged = inputs.reduce((sum, input) => sum + input[1], 0);
    const complete = completePercent();
    /** @type {[boolean, string, string][]} */
    const checks = [
        [
            !profile.threads.length && !samples,
            "No samples",
            sentence(`export with fewer filters, or ${forMoreSamples}`),
        ],
        [!!diff?.trouble, "Not comparable", sentence(diff?.trouble ?? "")],
        [
            profile.event.hasCallers && complete < 99,
            `${(100 - complete).toFixed(1)}% cut stacks`,
            "Their outer callers are missing; they stand under [truncated].",
        ],
        [!finished, "Unfinished", "The recording was cut off, so its last second may be missing."],
        [damaged > 0, countOf(damaged, "damaged byte"), "Copy the trace from the device again."],
    ];
    for (const [title, text, isWarning] of findings) checks.push([isWarning, title, sentence(text)]);
    for (const text of diff?.warnings ?? []) checks.push([true, "Runs differ", sentence(text)]);
    return checks.filter(([applies]) => applies).map(([, ...words]) => words);
}

/** What must be known to read the present view. */
function noticeText() {
    const { event, names, heap } = profile;
    const view = views.get(state.tab);
    if (names.diff) return describeComparison(names.diff);
    if (view instanceof CallChart) return view.describe();
    if (view instanceof EpisodeList) return view.rows.length ? "" : "There is none under these filters.";
    const chosen = chosenThreads();
    const who =
        state.threads.length === 1 && chosen.length
            ? `${describeThread(chosen[0])} has`
            : "The chosen threads have";
    if (!slice.samples && !slice.sum) {
        const hasAny = chosen.some((thread) => samplesOf(thread).length);
        return hasAny || chosen.length === profile.threads.length
            ? `There is no ${event.name} under these filters.`
            : `${who} no ${event.name}.`;
    }
    if (event.kind === "heap" && heap.interval > 1) {
        const [step, margin] = [heap.interval, 2 * Math.sqrt(slice.sum * heap.interval)].map(formatBytes);
        return `These are estimates, from one block in each ${step}. The sum can be off by ${margin}.`;
    }
    if (!event.isEstimate || slice.samples >= ENOUGH_SAMPLES) return "";
    const points = Math.round(100 / Math.sqrt(slice.samples));
    return `With only ${countOf(slice.samples, "sample")}, a share can be off by ${points} points.`;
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
    const whole = profile.event.hasCallers
        ? `${completePercent().toFixed(1)}% complete stacks`
        : "no call graphs";
    Object.assign(byId("verdict"), {
        textContent: [...new Set(problems.map(([what]) => what))].join(", ") || whole,
        className: problems.length ? "bad" : "good",
    });
    const readings = gauges.map(([name, isFrequency, ...values]) => [
        name,
        ...values.map((value) =>
            isFrequency ? `${formatCount(value / 1000)} MHz` : `${(value / 1000).toFixed(1)} °C`,
        ),
    ]);
    byId("quality").replaceChildren(
        make("h2", "", exportFilters() ? `Only ${exportFilters()}` : "The whole recording"),
        make(
            "p",
            "",
            `${countOf(samples, "sample")}, ${formatCount(lost)} lost. Of what is shown: ${whole}.`,
        ),
        ...problems.map(([what, advice]) => make("p", "", make("b", "bad", `${what}. `), advice)),
        ...findings.filter(([, , isWarning]) => !isWarning).map(([, text]) => make("p", "", sentence(text))),
        qualityTable(
            "Cut stacks",
            ["Samples", "Stopped in", "Why", "Fix"],
            cuts
                .filter((cut) => cut[5] === state.event || profile.changes)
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
                ...(profile.names.sources ?? [])
                    .filter(({ lines }) => lines.length)
                    .map(({ path }) => ["Source text", path]),
                ...facts.filter(([key]) => !INTERNAL_FACTS.test(key)).map(formatFact),
            ],
        ),
    );
}
