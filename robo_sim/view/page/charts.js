// The small charts: one robot's error, speeds and gap, and the loops' jitter.

import { roundBelow, hiDpiContext } from "camera.js";
import { distance, hasDriven, indexAt, isKnown, getOwn, wrap } from "timeline.js";
import { color, fontSize } from "painter.js";

const DEGREES = 180 / Math.PI;
const SHORTEST_INTERVAL = 0.07; // s
const LONGEST_SPAN = 120; // s; more would blur
const GUTTER = 2.3; // rem, for the axis's numbers

/** A rate, from the poses of one kind in two frames. */
const rateOfChange =
  (kind, change) =>
  (name, [time, frame], [start, earlier] = []) => {
    const [before, after] = [earlier, frame].map((item) => getOwn(item?.robots, name));
    return hasDriven(before, after, kind)
      ? change(before[kind], after[kind]) / (time - start)
      : NaN;
  };
const turn = (from, to) => (from[2] === null || to[2] === null ? NaN : wrap(to[2] - from[2]));
const ahead = (from, to) => {
  const backwards = (to[0] - from[0]) * Math.cos(to[2]) + (to[1] - from[1]) * Math.sin(to[2]) < 0;
  return distance(from, to) * (backwards && to[2] !== null ? -1 : 1);
};
const robotValue =
  (value) =>
  (name, [, frame]) => {
    const robot = getOwn(frame.robots, name);
    return robot ? value(robot) : NaN;
  };
const error = ({ truth, belief }) =>
  isKnown(truth) && isKnown(belief) ? distance(truth, belief) : NaN;
const bothRates = (change, axis) => [
  {
    label: "cmd",
    color: "ink",
    value: robotValue((robot) => robot.command?.[axis] ?? NaN),
    isWide: true,
  },
  { label: "truth", color: "truth", value: rateOfChange("truth", change) },
  { label: "belief", color: "belief", value: rateOfChange("belief", change), dashes: [4, 3] },
];
const loopJitter =
  (loop) =>
  (_name, [, loops]) =>
    getOwn(loops, loop) ?? NaN;

// `factor` turns SI into the unit shown, and the axis reaches at least to `least` of that.
const CHARTS = [
  {
    title: "Error",
    unit: "cm",
    factor: 100,
    digits: 1,
    least: 1,
    longest: Infinity,
    track: "poses",
    lines: [
      { label: "odometry", color: "ink", value: robotValue(error) },
      {
        label: "95%",
        color: "belief",
        value: robotValue((robot) => robot.ellipse?.[0] ?? NaN),
        isBand: true,
      },
    ],
  },
  {
    title: "Speed",
    unit: "m/s",
    factor: 1,
    digits: 2,
    least: 0.1,
    track: "poses",
    className: "rates",
    lines: bothRates(ahead, 0),
  },
  {
    title: "Turn",
    unit: "°/s",
    factor: DEGREES,
    digits: 0,
    least: 30,
    track: "poses",
    className: "rates",
    lines: bothRates(turn, 1),
  },
  {
    title: "Gap",
    unit: "m",
    factor: 1,
    digits: 2,
    least: 0.2,
    longest: Infinity,
    track: "poses",
    className: "gap",
    limitedBy: "clearance",
    lines: [{ label: "nearest", color: "ink", value: robotValue((robot) => robot.gap ?? NaN) }],
  },
  {
    title: "Jitter",
    unit: "ms",
    factor: 1000,
    digits: 1,
    least: 1,
    track: "jitter",
    className: "live",
    lines: [
      { label: "simulator", color: "ink", value: loopJitter("simulator") },
      {
        label: "cmd_vel",
        color: "belief",
        value: (name, entry) => loopJitter(`cmd_vel ${name}`)(name, entry),
        dashes: [4, 3],
      },
    ],
  },
];

/** A line's value at an entry. Rates span some time, since an event's frame may follow closely. */
function valueAt(line, name, entries, index) {
  const earlier = entries[indexAt(entries, entries[index][0] - SHORTEST_INTERVAL)];
  return line.value(name, entries[index], earlier);
}

export function element(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

class Chart {
  constructor(parent, kind) {
    this.kind = kind;
    const figure = element("figure", parent, { className: kind.className ?? "" });
    const caption = element("figcaption", figure);
    this.title = element("b", caption);
    this.readouts = kind.lines.map((line) => {
      const key = element("span", caption, {
        title: line.label,
        style: `color: var(--${line.color})`,
      });
      element("small", key, { textContent: `${line.label} ` });
      return element("span", key);
    });
    const plot = element("div", figure);
    this.canvas = element("canvas", plot);
    this.cursor = element("div", plot, { className: "cursor replay" });
  }

  /** Live, it shows the last seconds. Of a long replay it shows the part that holds the time. */
  show({ timeline, selected, time, chartSpan, findings }, hasChanged) {
    this.findings = findings.filter(({ robot }) => !robot || robot === selected);
    const span = chartSpan ?? Math.min(timeline.end, this.kind.longest ?? LONGEST_SPAN);
    const wanted = chartSpan ? timeline.end : span * Math.floor(time / (span || 1));
    const start = Math.max(Math.min(wanted, timeline.end - span), 0);
    if (hasChanged || start !== this.start) this.#plot(timeline, selected, start, start + span);
    this.start = start;
    this.#read(timeline, selected, time);
    const share = (time - start) / (span || 1);
    this.cursor.style.left = `calc(${GUTTER}rem + (100% - ${GUTTER}rem) * ${share})`;
    const part =
      !chartSpan && span < timeline.end ? `${Math.round(start)}–${Math.round(start + span)} s` : "";
    this.title.textContent = `${this.kind.title} (${this.kind.unit}) ${part}`;
  }

  #plot(timeline, name, start, end) {
    const { lines, track, factor, least } = this.kind;
    const [width, height, textSize] = [
      this.canvas.clientWidth,
      this.canvas.clientHeight,
      0.75 * fontSize(),
    ];
    if (!width) return;
    const entries = timeline.tracks[track];
    const gutter = GUTTER * fontSize();
    const toLeft = (time) =>
      gutter + ((Math.max(time, start) - start) / Math.max(end - start, 1e-9)) * (width - gutter);
    // Each column of pixels keeps its lowest and highest value, so that no peak is lost.
    let [low, high, bandTop] = [0, least, 0];
    const traces = lines.map((line) => {
      const columns = new Map();
      for (
        let index = Math.max(indexAt(entries, start), 0);
        entries[index]?.[0] <= end + 1e-6;
        index++
      ) {
        const value = factor * valueAt(line, name, entries, index);
        const left = Math.round(toLeft(entries[index][0]));
        if (!columns.has(left)) columns.set(left, []);
        if (!Number.isFinite(value)) continue;
        const range = columns.get(left);
        range[0] = Math.min(range[0] ?? value, value);
        range[1] = Math.max(range[1] ?? value, value);
        low = Math.min(low, value);
        if (line.isBand) bandTop = Math.max(bandTop, value);
        else high = Math.max(high, value);
      }
      return columns;
    });

    // A far wider band would flatten the line, if there is one.
    high = Math.max(high, timeline.layers.has("truth") ? Math.min(bandTop, 4 * high) : bandTop);

    const context = hiDpiContext(this.canvas);
    const toTop = (value) => 4 + ((high - value) / (high - low)) * (height - 8);
    const tick = Math.max(roundBelow(high), low < 0 ? roundBelow(-low) : 0);
    const ticks = [0, tick, -tick].filter((value) => value >= low && value <= high);
    context.fillStyle = color("rule");
    for (const value of ticks) context.fillRect(gutter, Math.round(toTop(value)), width, 1);
    context.fillStyle = color("failed");
    for (const { key, met, time, limit } of this.findings) {
      if (key === this.kind.limitedBy) context.fillRect(gutter, Math.round(toTop(limit)), width, 1);
      if (!met && time >= start && time <= end + 1e-3)
        context.fillRect(Math.min(toLeft(time), width) - 2, 0, 2, height);
    }
    lines.forEach((line, number) => drawLine(context, line, traces[number], toTop));
    Object.assign(context, {
      font: `${textSize}px system-ui, sans-serif`,
      fillStyle: color("muted"),
      textAlign: "right",
    });
    for (const value of ticks.filter((other) => other || toTop(0) - toTop(tick) > 1.2 * textSize)) {
      const top = Math.min(Math.max(toTop(value) + textSize / 3, textSize), height - 2);
      context.fillText(String(Number(value.toPrecision(2))), gutter - 4, top, gutter - 6);
    }
  }

  #read(timeline, name, time) {
    const { lines, track, factor, digits } = this.kind;
    const entries = timeline.tracks[track];
    const index = indexAt(entries, time);
    lines.forEach((line, number) => {
      const value = index < 0 ? NaN : factor * valueAt(line, name, entries, index);
      this.readouts[number].textContent = Number.isFinite(value)
        ? Number(value.toFixed(digits)).toFixed(digits)
        : "–";
    });
  }
}

function drawLine(context, line, columns, toTop) {
  context.beginPath();
  let last; // the column that was drawn last, unless a gap came after it
  const close = () => line.isBand && last !== undefined && context.lineTo(last, toTop(0));
  for (const [left, values] of columns) {
    if (!values.length) close();
    else if (last === undefined) context.moveTo(left, toTop(line.isBand ? 0 : values[0]));
    for (const value of new Set(line.isBand ? values.slice(1) : values))
      context.lineTo(left, toTop(value));
    last = values.length ? left : undefined;
  }
  close();
  context.setLineDash(line.dashes ?? []);
  Object.assign(context, {
    strokeStyle: color(line.color) + (line.isWide ? "48" : ""),
    fillStyle: `${color(line.color)}26`,
    lineWidth: fontSize() / (line.isWide ? 3 : 10),
  });
  if (line.isBand) context.fill();
  else context.stroke();
}

export const makeCharts = (parent) => CHARTS.map((kind) => new Chart(parent, kind));
