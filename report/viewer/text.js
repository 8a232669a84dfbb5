// Elements, numbers and colours. Text from a trace only ever becomes a text node.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const control = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @param {number} value @param {number} lowest @param {number} highest */
const clamp = (value, lowest, highest) => Math.max(lowest, Math.min(value, highest));

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children);
    return element;
}

/** @param {string} text @param {() => void} onclick */
function makeButton(text, onclick) {
    return Object.assign(make("button", "", text), { onclick });
}

/** Spells out the characters that are invisible or rearrange a line. @param {string} text */
function printable(text) {
    return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
        const code = character.charCodeAt(0);
        return (code < 256 ? "\\x" : "\\u") + code.toString(16).padStart(2, "0");
    });
}

/** @param {number} count */
const formatCount = (count) => Math.round(count).toLocaleString("en");

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
    const percent = whole ? (100 * part) / whole : 0;
    return percent && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/** @param {number} value @param {string[]} units each a thousand times the one before */
function formatScaled(value, units) {
    const step = clamp(Math.floor(Math.log10(value * 1.0005) / 3), 0, units.length - 1);
    const scaled = value / 1000 ** step;
    return (step && scaled < 100 ? scaled.toPrecision(3) : Math.round(scaled)) + units[step];
}

/** @param {number} nanoseconds */
const formatTime = (nanoseconds) => formatScaled(nanoseconds, [" ns", " µs", " ms", " s"]);

/** @param {number} bytes */
function formatBytes(bytes) {
    const step = clamp(Math.floor(Math.log2(bytes * 1.025) / 10), 0, 4);
    const scaled = bytes / 1024 ** step;
    const unit = ["B", "KiB", "MiB", "GiB", "TiB"][step];
    return `${step && scaled < 100 ? scaled.toPrecision(3) : Math.round(scaled)} ${unit}`;
}

/** With the decimals that tell times of `detail` apart. @param {number} time @param {number} detail */
function formatSeconds(time, detail) {
    return (time / 1e9).toFixed(clamp(Math.ceil(9 - Math.log10(detail)), 3, 9));
}

/** @param {number} count @param {string} noun */
const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} clause */
const sentence = (clause) => `${clause.replace(/^./, (first) => first.toUpperCase())}.`;

/** As one word of a shell's command. @param {string} text */
const shellWord = (text) => (/^[\w./,:+=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** A weight, without the event's name. @param {number} amount */
function formatAmount(amount) {
    const { unit } = profile.event;
    if (state.byPeriod && unit !== "events") return unit === "ns" ? formatTime(amount) : formatBytes(amount);
    return amount < 1e5 ? formatCount(amount) : formatScaled(amount, ["", " k", " M", " G", " T"]);
}

/** A weight of the current slice, in full. @param {number} amount */
function describeAmount(amount) {
    const { name, unit } = profile.event;
    const noun = unit === "events" ? ` ${profile.names.diff?.subject ?? name}` : "";
    const text = state.byPeriod ? formatAmount(amount) + noun : countOf(amount, "sample");
    return `${formatShare(amount, slice.sum)} (${text})`;
}

/** @param {{name: string, tid: number}} thread */
const describeThread = ({ name, tid }) => (tid ? `${name} ${tid}` : name);

/** @param {Label} label */
const describePlace = (label) => label.library + (label.isInlined ? ", inlined" : "");

const HUES = [214, 146, 262, 184, 80, 330, 238, 54];

/** The hue tells the library, and the shade tells neighbours apart. @param {Label} label */
function colorOf(label) {
    const shade = ((label.func * 2654435761) >>> 28) - 8;
    const hue = label.isKernel ? 32 : HUES[(profile.libraries.get(label.library) ?? 0) % HUES.length];
    const lightness = (state.dark ? 35 : 79) + shade / 2 + (label.isInlined ? (state.dark ? -7 : 7) : 0);
    if (label.kind === LABEL_TRUNCATED) return `hsl(0 70% ${lightness}%)`;
    const isGrey = label.kind === LABEL_ROOT || (label.kind === LABEL_UNKNOWN && !label.isKernel);
    const isGlaring = hue > 60 && hue < 200;
    return `hsl(${hue + shade} ${isGrey ? 8 : state.dark || isGlaring ? 46 : 76}% ${lightness}%)`;
}

/** @param {string} name */
const themeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Sizes and clears a canvas.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function penFor(canvas, width, height) {
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    return pen;
}

/** Hides it when there are no lines. @param {MouseEvent} event @param {(Node | string)[]} lines */
function showTooltip(event, ...lines) {
    const tooltip = byId("tooltip");
    tooltip.hidden = !lines.length;
    tooltip.replaceChildren(...lines.map((line) => make("p", "", line)));
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const below = event.clientY + 18;
    tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - width - 4)}px`;
    tooltip.style.top = `${below + height < innerHeight ? below : event.clientY - height - 8}px`;
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
function fitText(pen, text, room) {
    let shown = text.slice(0, room / 3);
    for (let width; shown.length > 1 && (width = pen.measureText(shown).width) > room;)
        shown = `${text.slice(0, Math.max(0, Math.floor((shown.length * room) / width) - 1))}…`;
    return shown;
}
