// What the filters leave of the profile.

/** @param {Thread} thread */
const samplesOf = (thread) => thread.samples[state.event] ?? [];

/** The threads of the chosen process that have something to show, or are chosen. */
const listedThreads = () =>
    profile.threads.filter(
        (thread) =>
            [`${thread.pid}`, ""].includes(state.process) &&
            (samplesOf(thread).length ||
                (profile.event.kind === "heap" ? thread.heapSteps : thread.states).length ||
                state.threads.includes(thread.key)),
    );

function chosenThreads() {
    const keys = new Set(state.threads);
    return profile.threads.filter(
        ({ pid, key }) => [`${pid}`, ""].includes(state.process) && (!keys.size || keys.has(key)),
    );
}

/** A test of whether a CPU, as the samples number it, is chosen. */
function cpuFilter() {
    const cpus = state.cpus ? state.cpus.split(",").map((range) => range.split("-").map(Number)) : null;
    return (/** @type {number} */ cpu) =>
        !cpus || cpus.some(([first, last = first]) => cpu > first && cpu - 1 <= last);
}

/** The weight of each node under the current filters. */
class Slice {
    constructor() {
        const { nodes } = profile;
        /** Of the stacks that end at each node. */
        this.leaves = new Float64Array(nodes.count);
        /** The same, but a wait goes to the function that entered the kernel. */
        this.self = new Float64Array(nodes.count);
        this.samples = 0;
        this.period = 0;
        this.focused = state.focus ? nodes.under((node) => nodes.func[node] === state.focus) : null;
        this.isChosenCpu = cpuFilter();
        const steps = heapStepsInRange();
        for (const thread of chosenThreads()) {
            if (steps) this.addHeap(thread, steps);
            else this.addSamples(thread);
        }
        this.total = this.leaves.slice();
        for (let node = nodes.count - 1; node > 0; node--) this.total[nodes.parent[node]] += this.total[node];
        this.sum = this.total[0];
        this.functions = this.sumBy((node) => nodes.func[node]);
    }

    /** @param {number} node */
    isFocused(node) {
        return !this.focused || this.focused[node] > 0;
    }

    /** @param {number} node @param {number} cpu */
    passes(node, cpu = 0) {
        return this.isFocused(node) && this.isChosenCpu(cpu);
    }

    /** Of a wait, only the part inside the range counts. @param {Thread} thread */
    addSamples(thread) {
        const { time, node, charged, period, count, cpu } = profile.samples;
        const { kind } = profile.event;
        const [from, to] = (kind !== "heap" && state.range) || [0, Infinity];
        const lasts = kind === "wait";
        for (const i of samplesOf(thread)) {
            if (time[i] >= to) break;
            const part = lasts ? Math.min(time[i] + period[i], to) - Math.max(time[i], from) : period[i];
            if ((time[i] < from && !(lasts && part > 0)) || !this.passes(node[i], cpu[i])) continue;
            const amount = state.byPeriod ? part : count[i];
            this.leaves[node[i]] += amount;
            this.self[charged[i]] += amount;
            this.samples += count[i];
            this.period += part;
        }
    }

    /** @param {Thread} thread @param {{first: number, end: number, growth: Float64Array}} steps */
    addHeap(thread, { first, end, growth }) {
        const { step, node } = profile.heap;
        for (const i of thread.heapSteps) {
            if (step[i] < first || step[i] >= end || !this.passes(node[i])) continue;
            this.leaves[node[i]] += growth[i];
            this.self[node[i]] += growth[i];
            this.period += growth[i];
        }
    }

    /**
     * Adds up nodes under the label that `keyOf` gives them, unless that is 0. A stack counts once in a
     * total, however often it has the key.
     * @param {(node: number) => number} keyOf
     */
    sumBy(keyOf) {
        const { nodes, labels } = profile;
        const self = new Float64Array(labels.length);
        const total = new Float64Array(labels.length);
        const coveredUntil = new Int32Array(labels.length);
        /** @type {number[]} */
        const keys = [];
        for (let node = 1; node < nodes.count; node = this.total[node] ? node + 1 : nodes.end[node]) {
            const key = this.total[node] && keyOf(node);
            if (!key) continue;
            if (!total[key]) keys.push(key);
            self[key] += this.self[node];
            if (node < coveredUntil[key]) continue;
            total[key] += this.total[node];
            coveredUntil[key] = nodes.end[node];
        }
        return { self, total, keys: keys.sort((a, b) => self[b] - self[a] || total[b] - total[a]) };
    }
}

/** The label of each node, as the views tell them apart. */
const nodeKeys = () => (state.lines ? profile.nodes.label : profile.nodes.func);
