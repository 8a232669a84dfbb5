// What the timeline draws for a thread: its spans, its samples or heap, and its states.

const BAR_WIDTH = 2;
const LANE_HEIGHT = 9;
const TICK_SPACING = 90;

/**
 * Draws a ruler's marks, at round numbers.
 * @param {CanvasRenderingContext2D} pen @param {number} width @param {Span} span
 * @param {(value: number) => string} format
 */
function drawTicks(pen, width, [from, to], format) {
    const scale = width / (to - from);
    const power = 10 ** Math.max(0, Math.floor(Math.log10(TICK_SPACING / scale)));
    const step = power * ([1, 2, 5].find((factor) => factor * power * scale >= TICK_SPACING) ?? 10);
    pen.fillStyle = themeColor("dim");
    for (let tick = Math.ceil(from / step); tick * step < to && tick < Number.MAX_SAFE_INTEGER; tick++) {
        const x = Math.round((tick * step - from) * scale);
        pen.fillRect(x, 8, 1, 11);
        pen.fillText(format(tick * step), x + 4, 16);
    }
}

/** Stacked bars across the timeline's window. */
class Bars {
    /** @param {number} width @param {string[]} colors one for each layer, the lowest first */
    constructor(width, colors) {
        const [from, to] = timelineSpan();
        this.from = from;
        this.scale = width / BAR_WIDTH / (to - from);
        this.colors = colors;
        this.layers = colors.map(() => new Float64Array(Math.ceil(width / BAR_WIDTH)));
    }

    /** @param {number} layer @param {number} time @param {number} length @param {number} height */
    add(layer, time, length, height = 1) {
        const bars = this.layers[layer];
        const start = (time - this.from) * this.scale;
        const end = Math.min(start + length * this.scale, bars.length);
        for (let bar = Math.max(Math.floor(start), 0); bar < end; bar++)
            bars[bar] += height * (Math.min(end, bar + 1) - Math.max(start, bar));
    }

    get sums() {
        return this.layers[0].map((_, bar) => this.layers.reduce((sum, layer) => sum + layer[bar], 0));
    }

    /**
     * A bar that has anything gets at least a pixel.
     * @param {CanvasRenderingContext2D} pen @param {number} bottom @param {number} height
     * @param {number} full
     */
    draw(pen, bottom, height, full) {
        const { sums } = this;
        const filled = new Float64Array(sums.length);
        this.layers.forEach((layer, index) => {
            pen.fillStyle = themeColor(this.colors[index]);
            layer.forEach((amount, bar) => {
                if (amount <= 0) return;
                const part = (amount / sums[bar]) * clamp((sums[bar] / full) * height, 1, height);
                filled[bar] += part;
                pen.fillRect(bar * BAR_WIDTH, bottom - filled[bar], BAR_WIDTH, part);
            });
        });
    }
}

/** Whether each sample stands for a known time, so that a thread which is always busy has bars of 1. */
const samplesHaveLengths = () =>
    profile.event.unit === "ns" || (profile.event.kind === "cpu" && profile.event.frequency > 0);

/** @param {Thread[]} threads @param {Uint8Array} marked @param {number} width */
function sampleBars(threads, marked, width) {
    const { time, node, period, count, cpu } = profile.samples;
    const { kind, unit, frequency } = profile.event;
    const bars = new Bars(width, ["match", "kernel", "user"]);
    const hasLengths = samplesHaveLengths();
    for (const thread of threads) {
        for (const i of samplesOf(thread)) {
            if (!slice.passes(node[i], cpu[i])) continue;
            const layer = marked[node[i]] ? 0 : profile.labels[profile.nodes.label[node[i]]].isKernel ? 1 : 2;
            const length = unit === "ns" ? period[i] : (count[i] * 1e9) / frequency;
            if (!hasLengths) bars.add(layer, time[i], 1 / bars.scale, state.byPeriod ? period[i] : count[i]);
            else bars.add(layer, kind === "wait" ? time[i] : time[i] - length, length);
        }
    }
    return bars;
}

/** @param {Thread[]} threads @param {Uint8Array} marked @param {number} width */
function heapBars(threads, marked, width) {
    const { stepLength } = profile.heap;
    const bars = new Bars(width, ["match", "user"]);
    const [all, part] = [heapCurve(threads), heapCurve(threads, marked)];
    all.forEach((bytes, step) => {
        const length = step + 1 < all.length ? stepLength : profile.duration;
        bars.add(0, step * stepLength, length, part[step]);
        bars.add(1, step * stepLength, length, bytes - part[step]);
    });
    return bars;
}

/**
 * @param {CanvasRenderingContext2D} pen @param {Thread} thread @param {number} width @param {number} height
 */
function drawEpisodes(pen, thread, width, height) {
    const { kind, start, length } = profile.episodes;
    const states = new Bars(width, ["running", "runnable", "blocked"]);
    for (const id of thread.states) states.add(Math.min(kind[id], BLOCKED), start[id], length[id]);
    states.draw(pen, height - 2, LANE_HEIGHT - 2, 1);
    const [from, to] = timelineSpan();
    const scale = width / (to - from);
    /** @param {number} id @returns {Span} */
    const placeOf = (id) => [
        (Math.max(start[id], from) - from) * scale,
        (Math.min(start[id] + length[id], to) - from) * scale,
    ];
    // The longest come first, so a nested span is drawn over the one that holds it, and darkens it.
    pen.fillStyle = themeColor("span");
    let lastPixel = -1;
    for (const id of thread.spans) {
        const [left, right] = placeOf(id);
        if (left > right || (right - left < 1 && Math.floor(left) === lastPixel)) continue;
        lastPixel = Math.floor(left);
        pen.fillRect(left, 2, Math.max(right - left - 1, 1), LANE_HEIGHT - 2);
    }
    const id = state.episode;
    if (id < 0 || profile.thread(profile.episodes.thread[id]) !== thread) return;
    const [left, right] = placeOf(id);
    pen.strokeStyle = themeColor("ink");
    pen.lineWidth = 2;
    if (left <= right)
        pen.strokeRect(left, kind[id] >= SPAN ? 1 : height - LANE_HEIGHT - 1, right - left, LANE_HEIGHT);
}

/** The ruler, with markers and losses. @param {number} width */
function drawRuler(width) {
    const canvas = document.createElement("canvas");
    const pen = penFor(canvas, width, ROW_HEIGHT);
    const [from, to] = timelineSpan();
    const scale = width / (to - from);
    drawTicks(pen, width, [from, to], (time) => (to < 1e9 ? `${time / 1e6} ms` : `${time / 1e9} s`));
    pen.fillStyle = themeColor("ink");
    for (const [, time] of timelineMarkers()) pen.fillRect((time - from) * scale - 1, 0, 2, ROW_HEIGHT);
    const { start, length } = profile.losses;
    pen.fillStyle = themeColor("bad");
    start.forEach((time, i) =>
        pen.fillRect((time - from) * scale - 1, ROW_HEIGHT - 5, length[i] * scale + 3, 5),
    );
    return canvas;
}

/** @returns {Names["markers"]} */
function timelineMarkers() {
    const { markers } = profile.names;
    return profile.event.kind === "heap" ? [...markers, ["The heap's peak", profile.heap.peakTime]] : markers;
}

function renderLegend() {
    const { episodes, losses, event, changes } = profile;
    const isHeap = event.kind === "heap";
    /** @type {[unknown, string, string][]} */
    const entries = [
        [episodes.hasSpans, "span", "Span"],
        [!changes, "user", isHeap ? "Live heap" : "User"],
        [!changes && !isHeap, "kernel", "Kernel"],
        [!changes, "match", "Selected"],
        [episodes.hasStates, "running", "Running"],
        [episodes.hasStates, "runnable", "Runnable"],
        [episodes.hasStates, "blocked", "Blocked"],
        [losses.start.length, "bad", "Lost"],
        [changes, "slower", "Slower"],
        [changes, "faster", "Faster"],
        [changes, "noise", "Noise"],
    ];
    byId("legend").replaceChildren(
        ...entries
            .filter(([isShown]) => isShown)
            .map(([, color, text]) => make("small", "", makeSwatch(`var(--${color})`), text)),
    );
}
