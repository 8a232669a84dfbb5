/** The JSON that report/export/html.c writes. Truth values are 0 and 1, and times are nanoseconds. */
interface Names {
    title: string;
    mainEvent: number;
    duration: number;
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
    /** The last two are the percentages of complete stacks, or -1 without call graphs. */
    events: [name: string, isTime: number, isBlockedTime: number, byPeriod: number, bySamples: number][];
    facts: [key: string, value: string][];
    inputs: [path: string, damagedBytes: number][];
    samples: number;
    lost: number;
    finished: number;
    forMoreSamples: string;
    cuts: [library: string, cause: string, fix: string, samples: number, percent: number, event: number][];
    findings: [title: string, text: string, isWarning: number][];
    notes: string[];
    markers: [text: string, time: number][];
    gauges: [name: string, isFrequency: number, lowest: number, mean: number, highest: number][];
}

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

/** One thread's samples of one event. */
interface Track {
    event: number;
    /** The same for one thread in every event. */
    key: string;
    name: string;
    process: string;
    pid: number;
    tid: number;
    /** Indexes into the profile's samples, in time order. */
    samples: number[];
    period: number;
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
    /** Until its children are known: the profile's nodes that it stands for, and each one's amount. */
    nodes: number[];
    amounts: number[];
    children: Branch[] | null;
}

/** The open rows of a tree, by their labels, so that they stay open under another filter. */
type OpenRows = Map<number, OpenRows>;

type Span = [from: number, to: number];

/** All that the user has chosen. */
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
    /** Functions' labels, or 0. */
    focus: number;
    selected: number;
    tab: string;
    inverted: boolean;
    lines: boolean;
    query: string;
    dark: boolean;
}

interface View {
    /** Shows the current state; `isStale` when the numbers have changed since it last did. */
    render(isStale: boolean): void;
    /** Moves to the heaviest match of the search. */
    showMatch(): void;
    /** Gives whether it used the key. */
    onKey(event: KeyboardEvent): boolean;
}
