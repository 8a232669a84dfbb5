/** The JSON that report/page writes. Times are nanoseconds from the start of the recording. */
interface Names {
    title: string;
    /** The start of the recording on its own clock, or 0 for several. */
    origin: number;
    duration: number;
    /** What --time left; `to` is 0 without an end. */
    from: number;
    to: number;
    filters: [option: string, value: string][];
    mainEvent: number;
    events: EventType[];
    /** A label with a line has its file as `place`, and takes its name and library from `func`. */
    labels: [
        name: string,
        place: string,
        line: number,
        func: number,
        kind: number,
        kernel: number,
        inlined: number,
    ][];
    threads: [name: string, process: string, pid: number, tid: number][];
    facts: [key: string, value: string][];
    inputs: [path: string, damagedBytes: number][];
    samples: number;
    lost: number;
    finished: boolean;
    forMoreSamples: string;
    cuts: [library: string, cause: string, fix: string, samples: number, percent: number, event: number][];
    findings: [title: string, text: string, isWarning: boolean][];
    notes: string[];
    markers: [text: string, time: number][];
    gauges: [name: string, isFrequency: number, lowest: number, mean: number, highest: number][];
    spanNames?: string[];
    causes?: [episode: number, ...lines: string[]][];
    heap?: { interval: number; stepLength: number; peakTime: number };
    lacksSteps?: boolean;
    sources?: { path: string; lines: [number: number, text: string][]; doubt: string }[];
    diff?: Comparison;
}

interface EventType {
    name: string;
    kind: "count" | "cpu" | "wait" | "wall" | "running" | "heap";
    unit: "ns" | "bytes" | "events";
    /** Samples a second, or 0 for a fixed period. */
    frequency: number;
    /** Its samples are not all of its events. */
    isEstimate: boolean;
    hasCallers: boolean;
}

interface Change {
    before: number;
    after: number;
    isSignificant: boolean;
}

interface Comparison extends Change {
    subject: string;
    unit: EventType["unit"];
    isScaled: boolean;
    resolution: string;
    trouble: string;
    warnings: string[];
}

type Columns = Map<string, Float64Array>;

/** A function, or one line of it. */
interface Label {
    name: string;
    /** The name, with the line if there is one. */
    text: string;
    library: string;
    file: string;
    line: number;
    /** The label of its function; may be its own. */
    func: number;
    kind: number;
    isKernel: boolean;
    isInlined: boolean;
}

/** Its lists hold indexes into the profile's tables. */
interface Thread {
    key: string;
    name: string;
    process: string;
    pid: number;
    tid: number;
    /** By event, in time order. */
    samples: number[][];
    /** Episodes, the longest first. */
    states: number[];
    spans: number[];
    heapSteps: number[];
    tracedSteps: number[];
}

/** One path in a call tree. */
interface Branch {
    label: number;
    parent: Branch | null;
    depth: number;
    self: number;
    total: number;
    /** The amount to its left in a flame graph. */
    start: number;
    /** The profile's nodes that it stands for, and each one's amount. */
    nodes: number[];
    amounts: number[];
    children: Branch[] | null;
}

/** The open rows of a tree, by their labels, so that they stay open under another filter. */
type OpenRows = Map<number, OpenRows>;

type Span = [from: number, to: number];

/** All that the user has chosen. The address holds all but the theme. */
interface State {
    event: number;
    byPeriod: boolean;
    /** These four are empty for all. `cpus` is a list such as "0-3,6". */
    process: string;
    threads: string[];
    cpus: string;
    range: Span | null;
    /** The part of the recording that the timeline shows. */
    window: Span | null;
    /** The instructions that the chart of calls shows. */
    calls: Span | null;
    /** Functions' labels, or 0. */
    focus: number;
    selected: number;
    /** Paths of labels. `frame` is the selected function's branch, if it still leads to that function. */
    frame: number[];
    zoom: number[];
    invertedZoom: number[];
    /** The selected wait or span, or -1. */
    episode: number;
    tab: string;
    inverted: boolean;
    lines: boolean;
    query: string;
    /** The table's column, after a minus if it falls. */
    order: string;
    /** The side panel's list that is shown whole. */
    expanded: string;
    dark: boolean;
}

interface View {
    /** Shows the current state; `isStale` when the numbers have changed since it last did. */
    render(isStale: boolean): void;
    /** Gives whether it used the key. */
    onKey?(event: KeyboardEvent): boolean;
    /** The selected branch, in a view of a tree. */
    selected?: Branch;
    /** Selects a function, and brings it into sight. */
    showFunction?(func: number): void;
    /** How many matches of the search it has, and which of those is selected, or -1. */
    hits?(): [count: number, current: number];
    showHit?(index: number): void;
}
