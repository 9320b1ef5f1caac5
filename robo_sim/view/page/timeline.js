// A run's tracks, as view/timeline.py writes them, and the state that they give for any time.
// An entry is [time, value]. A pose is [x, y, yaw], with null for what a log doesn't know.

import { Model } from "model.js";

const TRAIL_TOLERANCE = 0.0005; // m that a path's line may be off in a bend
const TRAIL_STRIDE = 0.1; // m
const KEPT_ENTRIES = {
  poses: 1200,
  scans: 40,
  entities: 10,
  routes: 10,
  events: 2000,
  jitter: 1200,
};
const KEPT_POINTS = 10000;

/** Look up an own property: a name from a user's file may be that of an inherited member. */
export const getOwn = (object, name) =>
  object && Object.hasOwn(object, name) ? object[name] : undefined;
export const isKnown = (pose) => Boolean(pose) && pose[0] !== null;
export const wrap = (angle) => angle - 2 * Math.PI * Math.round(angle / (2 * Math.PI));
export const distance = (a, b) => Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2);

/** The index of the last entry at or before the time; -1 if there is none. */
export function indexAt(entries, time) {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (entries[middle][0] <= time + 1e-6) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function lerpPose(from, to, share) {
  return from.map((value, axis) => {
    if (value === null || to[axis] === null) return value;
    return value + share * (axis === 2 ? wrap(to[axis] - value) : to[axis] - value);
  });
}

/** Whether a robot drove from one frame to another: its truth or belief is known, and it wasn't teleported. */
export const hasDriven = (before, after, kind) =>
  isKnown(before?.[kind]) && isKnown(after?.[kind]) && before.teleports === after.teleports;

/** Whether a path needs a point at this pose. Few are needed where it is straight. */
function needsPoint(last, pose) {
  const stride = distance(last, pose);
  const bend = pose[2] === null ? 1 : Math.abs(wrap(pose[2] - last[2]));
  return stride > TRAIL_STRIDE || (stride * bend) / 8 > TRAIL_TOLERANCE;
}

export class Timeline {
  tracks = { poses: [], scans: [], entities: [], routes: [], events: [], jitter: [] };
  /** Left, bottom, right and top of all that has been seen, but for the map or the Gazebo world. */
  bounds = [Infinity, Infinity, -Infinity, -Infinity];
  /** The layers that have anything in them. */
  layers = new Set(["belief", "paths"]);

  /** Whether any robot has had a gap to the nearest thing. */
  hasGaps = false;

  /** A Gazebo world's initial models, to which `entities` refers by index. */
  #models = [];

  constructor(robots, targets) {
    /** Entries of a pose, and whether a new line begins there. */
    this.trails = new Map(robots.map((name) => [name, { truth: [], belief: [] }]));
    this.#indexEntry("routes", [targets.map(({ place }) => place)]);
  }

  get end() {
    return this.tracks.poses.at(-1)?.[0] ?? 0;
  }

  add({ poses = [], models = [], ...others }) {
    for (const [, layers] of models) this.#models = layers.map((each) => new Model(each));
    for (const [track, entries] of Object.entries(others)) {
      this.tracks[track] = this.tracks[track].concat(entries);
      for (const [, value] of entries) this.#indexEntry(track, value);
    }
    for (const entry of poses) {
      this.#extendTrails(this.tracks.poses.at(-1), entry);
      this.tracks.poses.push(entry);
    }
  }

  /** Drop old entries and path points, since a live page may stay open for days. */
  trimHistory() {
    for (const [track, kept] of Object.entries(KEPT_ENTRIES)) {
      this.tracks[track].splice(0, Math.max(this.tracks[track].length - kept, 0));
    }
    for (const trails of this.trails.values()) {
      for (const [kind, points] of Object.entries(trails)) {
        if (points.length > KEPT_POINTS) trails[kind] = points.slice(KEPT_POINTS / 10);
      }
    }
  }

  valueAt(track, time) {
    return this.tracks[track][Math.max(indexAt(this.tracks[track], time), 0)]?.[1];
  }

  /** Robots and obstacles at this time, interpolated; undefined before the first frame. */
  stateAt(time) {
    const frames = this.tracks.poses;
    const index = Math.max(indexAt(frames, time), 0);
    if (!frames.length) return undefined;
    const [[start, before], [end, after]] = [frames[index], frames[index + 1] ?? frames[index]];
    const share = end > start ? Math.max(time - start, 0) / (end - start) : 0;
    const { bodies, static: fixed, moving } = this.valueAt("entities", time);
    const robots = Object.entries(before.robots).map(([name, robot]) => {
      const next = getOwn(after.robots, name);
      const interpolate = (kind) =>
        hasDriven(robot, next, kind) ? lerpPose(robot[kind], next[kind], share) : robot[kind];
      return {
        ...robot,
        name,
        body: bodies[name],
        truth: interpolate("truth"),
        belief: interpolate("belief"),
      };
    });
    const obstacles = Object.entries(fixed).map(([name, shape]) => ({ ...shape, name }));
    for (const [name, place] of Object.entries(before.movers)) {
      const shape = getOwn(moving, name);
      const [x, y] = lerpPose(place, getOwn(after.movers, name) ?? place, share);
      if (shape) obstacles.push({ ...shape, name, pose: [x, y, shape.pose[2]], moves: true });
    }
    return { time, robots, obstacles };
  }

  #extendTrails(earlier, [time, { robots, movers }]) {
    for (const place of Object.values(movers)) this.#include(place);
    for (const [name, robot] of Object.entries(robots)) {
      if (isKnown(robot.truth)) this.layers.add("truth");
      this.hasGaps ||= "gap" in robot;
      if (robot.ellipse) this.layers.add("ellipse");
      const before = getOwn(earlier?.[1].robots, name);
      for (const [kind, trail] of Object.entries(this.trails.get(name))) {
        const pose = robot[kind];
        const begins = !hasDriven(before, robot, kind);
        if (begins && isKnown(before?.[kind])) trail.push([earlier[0], { pose: before[kind] }]);
        if (isKnown(pose) && (begins || needsPoint(trail.at(-1)[1].pose, pose))) {
          trail.push([time, { pose, begins }]);
          this.#include(pose);
        }
      }
    }
  }

  #indexEntry(track, value) {
    const items = Object.values(value);
    if (track === "scans" && items.length) this.layers.add("scan");
    if (track === "events" && items.some((event) => event.pose)) this.layers.add("collisions");
    for (const point of track === "routes" ? items.flat() : []) {
      this.layers.add("waypoints");
      this.#include(point);
    }
    if (track !== "entities") return;
    for (const [layer, group] of [
      ["obstacles", value.static],
      ["movers", value.moving],
    ]) {
      for (const shape of Object.values(group)) {
        this.layers.add(layer);
        const isInitialModel = typeof shape.model === "number";
        if (isInitialModel) shape.model = this.#models[shape.model];
        else if (shape.model) shape.model = new Model(shape.model);
        if (shape.model?.low) this.layers.add("low");
        if (shape.model) shape.corners = shape.model.corners;
        for (const corner of isInitialModel ? [] : worldCorners(shape, shape.pose))
          this.#include(corner);
      }
    }
  }

  #include([x, y]) {
    const [left, bottom, right, top] = this.bounds;
    this.bounds = [Math.min(left, x), Math.min(bottom, y), Math.max(right, x), Math.max(top, y)];
  }
}

/** A shape's corners in the map; of a circle, those of the square round it. */
export function worldCorners({ radius, corners }, [x, y, yaw]) {
  if (radius)
    return [
      [-1, -1],
      [1, -1],
      [1, 1],
      [-1, 1],
    ].map(([a, b]) => [x + a * radius, y + b * radius]);
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return corners.map(([ahead, left]) => [
    x + cos * ahead - sin * left,
    y + sin * ahead + cos * left,
  ]);
}
