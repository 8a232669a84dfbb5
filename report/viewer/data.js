// The profile, as report/page wrote it into the page.

const LABEL_ROOT = 0;
const LABEL_TRUNCATED = 1;
const LABEL_UNKNOWN = 4;

/** @param {string} base64 @returns {Promise<Columns>} */
async function readColumns(base64) {
    const text = atob(base64);
    const packed = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    let at = 0;
    const next = () => {
        let value = 0;
        let scale = 1;
        for (; bytes[at] > 127; scale *= 128) value += (bytes[at++] - 128) * scale;
        return value + bytes[at++] * scale;
    };
    const columns = new Map();
    while (at < bytes.length) {
        const name = new TextDecoder().decode(bytes.subarray(at, (at = bytes.indexOf(0, at))));
        at++;
        const column = new Float64Array(next());
        for (let i = 0; i < column.length; i++) column[i] = next();
        columns.set(name, column);
    }
    return columns;
}

/**
 * The columns of one table, which are empty if the page lacks it.
 * @template {string} Name
 * @param {Columns} columns @param {string} table @param {Name[]} names
 */
function tableOf(columns, table, ...names) {
    const pairs = names.map((name) => [name, columns.get(`${table}.${name}`) ?? new Float64Array()]);
    return /** @type {Record<Name, Float64Array>} */ (Object.fromEntries(pairs));
}

/**
 * The call tree, renumbered depth first: the subtree of node N is the nodes from N up to end[N]. So
 * nothing here recurses, however deep the stacks are.
 */
class Nodes {
    /** @param {Float64Array} toParent @param {Float64Array} labelIds @param {Label[]} labels */
    constructor(toParent, labelIds, labels) {
        const count = toParent.length;
        const column = () => new Int32Array(count);
        this.count = count;
        this.parent = column();
        this.end = column().fill(count);
        this.label = column();
        this.func = column();
        /** By the number that a node had in the file. @type {Int32Array} */
        this.renumbered = column();
        const size = column().fill(1);
        for (let old = count - 1; old > 0; old--) size[old - toParent[old]] += size[old];
        const free = column().fill(1);
        for (let old = 1; old < count; old++) {
            const parent = this.renumbered[old - toParent[old]];
            const node = (this.renumbered[old] = free[parent]);
            this.end[node] = free[parent] += size[old];
            free[node] = node + 1;
            this.parent[node] = parent;
            this.label[node] = labelIds[old];
            this.func[node] = labels[labelIds[old]].func;
        }
    }

    /** Turns the file's numbers of nodes into ours, in place. @param {Float64Array[]} columns */
    renumber(...columns) {
        for (const column of columns) column.forEach((old, i) => (column[i] = this.renumbered[old]));
    }

    /** The outermost first. @param {number} node */
    pathTo(node) {
        const path = [];
        for (; node; node = this.parent[node]) path.push(node);
        return path.reverse();
    }

    /** Marks the nodes that pass a test, and all that they call. @param {(node: number) => boolean} test */
    under(test) {
        const marks = new Uint8Array(this.count);
        for (let node = 1; node < this.count;) {
            if (test(node)) marks.fill(1, node, this.end[node]);
            node = marks[node] ? this.end[node] : node + 1;
        }
        return marks;
    }
}

class Profile {
    /** @param {Names} names @param {Columns} columns */
    constructor(names, columns) {
        this.names = names;
        this.facts = new Map(names.facts);
        this.labels = names.labels.map((_, id) => this.readLabel(id));
        const tree = tableOf(columns, "node", "parent", "label");
        this.nodes = new Nodes(tree.parent, tree.label, this.labels);
        this.libraries = this.rankLibraries();
        this.losses = tableOf(columns, "loss", "start", "length", "count");
        /** @type {Map<string, Thread>} */
        this.threadsByKey = new Map();
        /** @type {Thread[]} */
        this.threadsById = [];
        this.duration = names.duration + 1;
        this.changes = names.diff ? readChanges(names, names.diff, columns, this.nodes) : null;
        this.samples = this.readSamples(columns);
        this.episodes = readEpisodes(this, columns);
        this.heap = readHeap(this, columns);
        this.traced = readTracedSteps(this, columns);
        this.threads = this.rankThreads();
        const to = names.to ? Math.min(names.to, this.duration) : this.duration;
        /** All the time that the page has. @type {Span} */
        this.span = names.from < to ? [names.from, to] : [0, this.duration];
    }

    /** A thread has an id for each name that it had. @param {number} id */
    thread(id) {
        if (this.threadsById[id]) return this.threadsById[id];
        const [name, process, pid, tid] = this.names.threads[id];
        const key = `${pid}/${tid}`;
        const samples = this.names.events.map(() => []);
        const lists = { samples, states: [], spans: [], heapSteps: [], tracedSteps: [] };
        const thread = this.threadsByKey.get(key) ?? { key, name, process, pid, tid, ...lists };
        this.threadsByKey.set(key, thread);
        return (this.threadsById[id] = thread);
    }

    /**
     * An entry may stand for `count` samples. `cpu` is one more than the CPU's number, or 0. `charged` is the
     * node that gets its self time.
     * @param {Columns} columns
     */
    readSamples(columns) {
        const weights = tableOf(columns, "weight", "event", "thread", "node", "charged");
        const { step, weight, ...rest } = tableOf(
            columns,
            "sample",
            "step",
            "weight",
            "period",
            "count",
            "cpu",
        );
        weights.charged.forEach((distance, i) => (weights.charged[i] = weights.node[i] - distance));
        this.nodes.renumber(weights.node, weights.charged);
        const [time, node, charged] = [step, new Int32Array(step.length), new Int32Array(step.length)];
        /** @type {Map<Thread, number>} */
        const lastIds = new Map();
        for (let i = 0, lastId = -1; i < time.length; i++) {
            const [event, id] = [weights.event[weight[i]], weights.thread[weight[i]]];
            time[i] += i && time[i - 1];
            node[i] = weights.node[weight[i]];
            charged[i] = weights.charged[weight[i]];
            this.thread(id).samples[event].push(i);
            if (id !== lastId) lastIds.set(this.thread(id), (lastId = id));
            const length = this.names.events[event].kind === "wait" ? rest.period[i] : 0;
            this.duration = Math.max(this.duration, time[i] + 1 + length);
        }
        for (const [thread, id] of lastIds) [thread.name, thread.process] = this.names.threads[id];
        return { time, node, charged, ...rest };
    }

    /** The busiest process first, and in it the busiest thread. */
    rankThreads() {
        const threads = [...this.threadsByKey.values()];
        /** @param {Thread} thread */
        const own = (thread) => thread.samples[this.names.mainEvent]?.length ?? 0;
        /** @type {Map<number, number>} */
        const ofProcess = new Map();
        for (const thread of threads)
            ofProcess.set(thread.pid, (ofProcess.get(thread.pid) ?? 0) + own(thread));
        /** @param {Thread} thread */
        const shared = (thread) => ofProcess.get(thread.pid) ?? 0;
        return threads.sort((a, b) => shared(b) - shared(a) || a.pid - b.pid || own(b) - own(a));
    }

    /** For their colours: the one with the most nodes is 0. */
    rankLibraries() {
        /** @type {Map<string, number>} */
        const sizes = new Map();
        const uses = new Int32Array(this.labels.length);
        for (const label of this.nodes.label) uses[label]++;
        this.labels.forEach(({ library, isKernel }, id) => {
            if (library && !isKernel) sizes.set(library, (sizes.get(library) ?? 0) + uses[id]);
        });
        return new Map([...sizes].sort((a, b) => b[1] - a[1]).map(([library], rank) => [library, rank]));
    }

    /** @param {number} id @returns {Label} */
    readLabel(id) {
        const [, place, line, func, kind, isKernel, isInlined] = this.names.labels[id];
        const [name, library] = this.names.labels[line ? func : id];
        const file = line ? place : "";
        const text = line ? `${name} (${file.split("/").pop()}:${line})` : name;
        return { name, text, library, file, line, func, kind, isKernel: !!isKernel, isInlined: !!isInlined };
    }

    /** The chosen one. @returns {EventType} */
    get event() {
        const none = { name: "samples", frequency: 0, isEstimate: false, hasCallers: false };
        return this.names.events[state.event] ?? { ...none, kind: "count", unit: "events" };
    }
}

async function loadProfile() {
    /** @type {Names} */
    const names = JSON.parse(byId("names").textContent ?? "", (_, value) =>
        typeof value === "string" ? printable(value) : value,
    );
    return new Profile(names, await readColumns(byId("columns").textContent ?? ""));
}
