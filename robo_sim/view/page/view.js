// What a replay and a live page share: the picture, its legend, its camera and the charts.

import { Camera } from "camera.js";
import { element, makeCharts } from "charts.js";
import { Timeline, distance, indexAt, isKnown, getOwn } from "timeline.js";
import { Painter } from "painter.js";
import { scanPoints, boundingRadius } from "robot.js";
import { drawScene, gridSpacing } from "scene.js";

const LAYERS = {
  truth: "Truth",
  belief: "Belief",
  ellipse: "95% bound",
  paths: "Paths",
  waypoints: "Waypoints",
  scan: "Scan",
  collisions: "Collisions",
  obstacles: "Obstacles",
  low: "Below the lidar",
  movers: "Movers",
  map: "Walls",
  floor: "Slippery floor",
};
const CAPTION_TIME = 3; // s
const PAN_STEP = 40; // pixels
const LARGEST_MAP_TO_FIT = 16; // m; in a larger one the robot would be a speck
const SPAN_IN_A_LARGE_MAP = 10; // m
const REFIT_MARGIN = 0.2; // of its size, for a run that has outgrown the picture

export const byId = (id) => document.getElementById(id);
const longestSide = ([left, bottom, right, top]) => Math.max(right - left, top - bottom);
const union = (a, b) => a.map((side, index) => (index < 2 ? Math.min : Math.max)(side, b[index]));
const bestPose = ({ truth, belief }) => (isKnown(truth) ? truth : belief);

export class View {
  timeline = new Timeline([], []);
  pictures = [];
  shown = new Set(Object.keys(LAYERS));
  time = 0;
  /** The seconds that the charts of a live page span. */
  chartSpan;
  /** The least width in meters that fitting shows. */
  minSpan = 0.5;
  /** A message to show in place of the latest event. */
  notice = "";
  /** The verdict's findings, in a replay. */
  findings = [];
  /** The obstacle that is being dragged. */
  dragged;
  #stale = { picture: true, charts: true, fit: true };

  constructor() {
    this.camera = new Camera(byId("scene"), () => this.redraw());
    this.charts = makeCharts(byId("charts"));
    for (const [layer, text] of Object.entries(LAYERS)) {
      const label = element("label", byId("legend"), { id: `layer-${layer}`, hidden: true });
      element("input", label, { type: "checkbox", checked: true }).onchange = ({ target }) => {
        this.shown[target.checked ? "add" : "delete"](layer);
        this.redraw();
      };
      element("i", label, { className: layer });
      element("span", label, { textContent: text });
    }
    const onResize = () => {
      this.camera.measure();
      this.#stale = { picture: true, charts: true, fit: true };
      this.draw();
    };
    new ResizeObserver(onResize).observe(byId("scene"));

    const actions = {
      "zoom-in": () => this.camera.zoom(1.5),
      "zoom-out": () => this.camera.zoom(1 / 1.5),
      fit: () => this.#setCameraMode("fit"),
      "fit-map": () => this.#showMap(),
      follow: () => this.#setCameraMode(this.camera.mode === "follow" ? "free" : "follow"),
      help: () => byId("keys").showModal(),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
    byId("robot").onchange = ({ target }) => this.select(target.value);
    const pan = (right, down) => () => this.camera.pan(right * PAN_STEP, down * PAN_STEP);
    this.keys = {
      "+": actions["zoom-in"],
      "=": actions["zoom-in"],
      "-": actions["zoom-out"],
      0: actions.fit,
      m: actions["fit-map"],
      f: actions.follow,
      "?": actions.help,
      w: pan(0, -1),
      a: pan(-1, 0),
      s: pan(0, 1),
      d: pan(1, 0),
      n: () => this.select(this.names[(this.names.indexOf(this.selected) + 1) % this.names.length]),
    };
  }

  /** Begin a timeline. The camera and the layers stay as they are. */
  async open({ title, robots, targets, pictures, walls }) {
    const parts = pictures.flatMap(({ whole, detail }) => [whole, detail]).filter(Boolean);
    await Promise.all(
      parts.map((part) => (part.image = Object.assign(new Image(), { src: part.url })).decode()),
    );
    Object.assign(this, {
      timeline: new Timeline(robots, targets),
      names: robots,
      targets,
      pictures,
      walls,
      time: 0,
    });
    document.title = title;
    byId("title").textContent = title;
    byId("robot").replaceChildren(...robots.map((name) => new Option(name, name)));
    byId("robot").hidden = robots.length < 2;
    byId("fit-map").hidden = !walls;
    this.select(robots.includes(this.selected) ? this.selected : robots[0]);
    this.refit();
  }

  add(tracks) {
    this.timeline.add(tracks);
    document.body.classList.toggle("has-gaps", this.timeline.hasGaps);
    for (const layer of [
      ...this.timeline.layers,
      ...this.pictures.map((picture) => picture.layer),
    ]) {
      byId(`layer-${layer}`).hidden = false;
    }
    this.#stale.charts = this.#stale.picture = true;
  }

  select(name) {
    this.selected = byId("robot").value = name;
    this.#stale.charts = this.#stale.picture = true;
  }

  /** Select the robot at a point, if that is another one. */
  selectAt(point) {
    const isThere = (robot) =>
      distance(bestPose(robot), point) <=
      Math.max(boundingRadius(robot.body), 10 / this.camera.scale);
    const robot = this.state?.robots.find(
      (other) => other.name !== this.selected && isThere(other),
    );
    if (robot) this.select(robot.name);
    return Boolean(robot);
  }

  showPosition([x, y]) {
    const digits = this.camera.scale > 200 ? 3 : 2;
    byId("position").textContent = `x ${x.toFixed(digits)} m, y ${y.toFixed(digits)} m`;
  }

  seek(time) {
    if (time !== this.time) this.redraw();
    this.time = time;
  }

  redraw() {
    this.#stale.picture = true;
  }

  refit() {
    this.#stale.fit = this.#stale.picture = true;
  }

  /** Draw whatever is stale. */
  draw() {
    const { timeline, time, camera } = this;
    if (!this.#stale.picture || !timeline.tracks.poses.length) return;
    this.state = timeline.stateAt(time);
    this.#moveCamera();
    const painter = new Painter(byId("scene"), camera);
    drawScene(painter, this, this.state);
    const meters = gridSpacing(painter);
    byId("scale").style.width = `${meters * camera.scale}px`;
    byId("scale").textContent =
      meters < 1 ? `${Number((meters * 100).toPrecision(1))} cm` : `${Math.round(meters)} m`;
    byId("follow").ariaPressed = camera.mode === "follow";

    const [eventTime, events] = timeline.tracks.events[indexAt(timeline.tracks.events, time)] ?? [];
    const caption =
      this.notice ||
      (time - eventTime < CAPTION_TIME ? events.map((event) => event.text).join("; ") : "");
    if (byId("caption").textContent !== caption) byId("caption").textContent = caption;
    for (const chart of this.charts) chart.show(this, this.#stale.charts);
    this.#stale = {};
  }

  #setCameraMode(mode) {
    this.camera.mode = mode;
    this.refit();
  }

  #showMap() {
    if (!this.walls) return;
    this.camera.fit(this.walls, 0);
    this.#setCameraMode("free");
  }

  #moveCamera() {
    const { camera, state } = this;
    const robot = state.robots.find(({ name }) => name === this.selected);
    if (camera.mode === "follow" && robot) camera.center = bestPose(robot).slice(0, 2);
    if (camera.mode !== "fit") return;
    const places = state.robots.flatMap(({ truth, belief }) => [truth, belief]).filter(isKnown);
    if (this.#stale.fit) camera.fit(...this.#viewBounds());
    else if (!places.every((place) => camera.sees(place))) {
      const [bounds, margin] = this.#viewBounds();
      camera.fit(bounds, margin + REFIT_MARGIN * longestSide(bounds));
    }
  }

  /** The bounds to fit, and the margin round them. */
  #viewBounds() {
    const { timeline, walls, state } = this;
    if (
      walls &&
      longestSide(walls) <= Math.max(LARGEST_MAP_TO_FIT, 1.5 * longestSide(timeline.bounds))
    ) {
      return [union(timeline.bounds, walls), 0];
    }
    const [x, y] = [0, 1].map((axis) => (timeline.bounds[axis] + timeline.bounds[axis + 2]) / 2);
    const half = (walls ? SPAN_IN_A_LARGE_MAP : this.minSpan) / 2;
    const bounds = union(timeline.bounds, [x - half, y - half, x + half, y + half]);
    const body = 1.5 * Math.max(...state.robots.map((robot) => boundingRadius(robot.body)));
    // In a log with no map, the scan is all the scenery.
    const first = timeline.tracks.scans.find(([, scans]) => getOwn(scans, this.selected));
    const scan = !walls && !state.obstacles.length && getOwn(first?.[1], this.selected);
    const ranges = scan
      ? scanPoints(scan)
          .filter(Boolean)
          .map((hit) => distance(hit, scan.origin))
      : [];
    return [bounds, Math.max(body, ranges.sort((a, b) => a - b)[ranges.length >> 1] ?? 0)];
  }
}
