// The heap over time. It is known at the end of each of a few hundred equal steps.

/**
 * Each row is one allocation site's growth in one step.
 * @param {Profile} owner @param {Columns} columns
 */
function readHeap(owner, columns) {
    const sites = tableOf(columns, "site", "thread", "node");
    const { step, site, live, total } = tableOf(columns, "heap", "step", "site", "live", "total");
    owner.nodes.renumber(sites.node);
    for (const amounts of [live, total]) {
        const last = new Float64Array(sites.node.length);
        amounts.forEach((amount, i) => {
            amounts[i] -= last[site[i]];
            last[site[i]] = amount;
        });
    }
    site.forEach((id, i) => sites.node[id] && owner.thread(sites.thread[id]).heapSteps.push(i));
    const node = site.map((id) => sites.node[id]);
    return { step, node, live, total, interval: 0, stepLength: 1, peakTime: 0, ...owner.names.heap };
}

/** @param {"live" | "peak" | "total"} measure */
const heapEvent = (measure) =>
    profile.names.events.findIndex(({ name, kind }) => kind === "heap" && name === `heap-${measure}`);

/** The steps that add up to the chosen event; null where its samples have the answer. */
function heapStepsInRange() {
    const { live, total, stepLength } = profile.heap;
    if (profile.event.kind !== "heap" || !state.range) return null;
    const [first, end] = [Math.floor(state.range[0] / stepLength), Math.ceil(state.range[1] / stepLength)];
    if (state.event === heapEvent("total")) return { first, end, growth: total };
    return state.range[1] < profile.span[1] ? { first: 0, end, growth: live } : null;
}

/**
 * Fits the state to an event of the heap: a range goes from step to step, and the peak has none.
 * @param {State} old @returns {Partial<State>}
 */
function fitToHeap(old) {
    if (profile.event.kind !== "heap") return {};
    const { step, stepLength } = profile.heap;
    const isPeak = state.event === heapEvent("peak");
    if (!state.range || !step.length || (isPeak && state.range === old.range))
        return { byPeriod: true, range: null };
    const [start, end] = profile.span;
    const [from, to] = state.range.map((time) =>
        time >= end ? end : clamp(Math.round(time / stepLength) * stepLength, start, end),
    );
    /** @type {Span} */
    const range =
        from < to
            ? [from, to]
            : to > start
              ? [Math.max(to - stepLength, start), to]
              : [start, Math.min((Math.floor(start / stepLength) + 1) * stepLength, end)];
    return {
        byPeriod: true,
        range: `${range}` === `${old.range}` ? old.range : range,
        event: isPeak ? heapEvent("live") : state.event,
    };
}

function describeHeap() {
    const { peakTime, stepLength } = profile.heap;
    const bytes = formatBytes(slice.period);
    /** @param {number} time */
    const at = (time) => `${formatSeconds(time, stepLength)} s`;
    if (state.event === heapEvent("total")) return `${bytes} allocated`;
    if (state.event === heapEvent("peak")) return `${bytes} at the peak of all threads, at ${at(peakTime)}`;
    return `${bytes} live at ${heapStepsInRange() && state.range ? at(state.range[1]) : "the end"}`;
}

/**
 * The live bytes at the end of each step.
 * @param {Thread[]} threads @param {Uint8Array | null} marked takes only these nodes
 */
function heapCurve(threads, marked = null) {
    const { step, node, live } = profile.heap;
    const curve = new Float64Array((step.at(-1) ?? 0) + 1);
    for (const thread of threads)
        for (const i of thread.heapSteps)
            if (slice.passes(node[i]) && (!marked || marked[node[i]])) curve[step[i]] += live[i];
    for (let i = 1; i < curve.length; i++) curve[i] += curve[i - 1];
    return curve;
}
