// Draws a robot, and what belongs to it: its paths, collisions, scan and route.

import { indexAt, isKnown } from "timeline.js";

export const MAX_LABELS = 30;
const MAX_COLLISIONS = 200; // the latest
const MIN_RADIUS = 7; // pixels; a robot is never drawn smaller
export const DASHES = [6, 4];
const CROSS = [
  [3, 3],
  [-3, -3],
  [0, 0],
  [3, -3],
  [-3, 3],
  [0, 0],
];

export const boundingRadius = ({ radius, corners }) =>
  radius ?? Math.max(...corners.map((corner) => Math.hypot(...corner)));

export const pixelRadius = (painter, body) =>
  Math.max((boundingRadius(body) * painter.camera.scale) / painter.unit, MIN_RADIUS);

export function drawRobot(painter, { body, truth, belief }, shown, isSelected) {
  const reach = boundingRadius(body);
  const size = (pixelRadius(painter, body) * painter.unit) / (reach * painter.camera.scale);
  const front = body.radius ?? Math.max(...body.corners.map(([ahead]) => ahead), 0.3 * reach);
  const nose = {
    corners: [
      [0.8, 0],
      [0.2, 0.34],
      [0.33, 0],
      [0.2, -0.34],
    ].map((point) => point.map((value) => value * front)),
  };
  if (shown.has("truth") && isKnown(truth) && truth[2] === null)
    painter.symbol({ radius: 5 }, truth).fill("truth");
  else if (shown.has("truth") && isKnown(truth)) {
    painter.shape(body, truth, size).stroke("paper", 2).fill("truth");
    const wheels = (context) =>
      body.wheels.forEach(([x, y, length, width]) =>
        context.rect(x - length / 2, y - width / 2, length, width),
      );
    painter.at(truth, wheels, size).fill("ink");
    painter.shape(nose, truth, size).fill("paper");
  }
  if (shown.has("belief") && isKnown(belief)) {
    const isSmall = pixelRadius(painter, body) < 2 * MIN_RADIUS;
    painter
      .shape(body, belief, size)
      .stroke("belief", isSelected ? 2 : 1, { dashes: isSmall ? [3.5, 2] : DASHES });
    if (isSelected) painter.shape(nose, belief, size).stroke("belief", isSmall ? 1 : 1.5);
    else if (shown.has("truth"))
      painter.line([truth, belief]).stroke("belief", 1, { opacity: 0.3 });
  }
}

export function drawEllipse(painter, { belief: [x, y], ellipse }, isSelected) {
  if (!ellipse) return;
  const [long, short, direction] = ellipse;
  painter.at([x, y, direction], (context) => context.ellipse(0, 0, long, short, 0, 0, 2 * Math.PI));
  // After a long drive it is larger than the picture, and would only tint that.
  if (long * painter.camera.scale < painter.camera.width)
    painter.fill("belief", isSelected ? 0.13 : 0.05);
  if (isSelected) painter.stroke("belief", 1, { opacity: 0.6 });
}

export function drawTrail(painter, points, robot, kind, time, isSelected) {
  const { context, camera } = painter;
  const count = indexAt(points, time) + 1;
  let [drawn, segments] = [[Infinity, Infinity], 0];
  context.beginPath();
  for (let index = 0; index < count; index++) {
    const [, { pose, begins }] = points[index];
    const pixel = camera.toScreen(pose);
    if (begins) context.moveTo(...pixel);
    else if (Math.abs(pixel[0] - drawn[0]) + Math.abs(pixel[1] - drawn[1]) > 2)
      context.lineTo(...pixel);
    else continue;
    [drawn, segments] = [pixel, segments + 1];
  }
  if (isKnown(robot[kind])) context.lineTo(...camera.toScreen(robot[kind]));
  // Wide lines are slow to draw, and many of them would hide each other.
  if (!isSelected || segments > 1000)
    painter.stroke(kind, 1 / painter.unit / devicePixelRatio, { opacity: 0.6 });
  else painter.stroke(kind, 2.2, { dashes: kind === "belief" ? DASHES : [] });
}

export function drawCollisions(painter, timeline, time) {
  const entries = timeline.tracks.events.slice(0, indexAt(timeline.tracks.events, time) + 1);
  const collisions = entries.flatMap(([, events]) => events.filter((event) => event.pose));
  for (const { robot, pose } of collisions.slice(-MAX_COLLISIONS)) {
    const body = timeline.valueAt("entities", time).bodies[robot];
    painter.shape(body, pose).fill("collision", 0.3).stroke("collision", 6);
    // Beside the body, since the robot often stays where it has struck.
    const aside = (0.75 * (pixelRadius(painter, body) + 6) * painter.unit) / painter.camera.scale;
    const badge = [pose[0] - aside, pose[1] + aside];
    painter.symbol({ radius: 6.5 }, badge).fill("collision").stroke("paper", 1);
    painter.symbol({ corners: CROSS }, badge).stroke("ink", 1.5);
  }
}

/** Where each beam ends; null if it met nothing. `origin` is the lidar's after it has `moved`. */
export function scanPoints({ origin, moved = [0, 0, 0], spacing, steps }) {
  let millimeters = 0;
  return steps.map((step, beam) => {
    millimeters += step;
    const remaining = 1 - beam / steps.length;
    const [x, y, firstBeam] = origin.map((value, axis) => value - remaining * moved[axis]);
    const [range, angle] = [millimeters / 1000, firstBeam + beam * spacing];
    return range ? [x + range * Math.cos(angle), y + range * Math.sin(angle)] : null;
  });
}

export function drawFan(painter, { origin, spacing }, hits) {
  const goesRound = Math.abs(spacing) * (hits.length + 0.5) > 2 * Math.PI;
  painter
    .line([...hits, ...(goesRound ? [] : [null])].map((hit) => hit ?? origin))
    .fill("scan", 0.08);
}

export function drawHits(painter, hits) {
  const radius = 1.8 * painter.unit;
  painter.context.beginPath();
  for (const [left, top] of hits.filter(Boolean).map((hit) => painter.camera.toScreen(hit))) {
    painter.context.rect(left - radius, top - radius, 2 * radius, 2 * radius);
  }
  painter.fill("scan");
}

/** Draw the goal that a scenario or a maze expects the robot to reach. */
export function drawTarget(painter, { place, tolerance }) {
  painter.shape({ radius: tolerance }, place).stroke("muted", 1.5, { dashes: [2, 3] });
  painter.label("reach", [place[0], place[1] + tolerance], [0, -9], "muted");
}

/** Draw the route from the path's start, unless a live page has dropped that. */
export function drawRoute(painter, route, [startTime, start]) {
  painter
    .line(startTime < 1 ? [start.pose, ...route] : route)
    .stroke("muted", 1, { opacity: 0.45 });
}

export function drawWaypoints(painter, route, goal) {
  const numbers = new Map();
  route.forEach((point, index) => numbers.has(String(point)) || numbers.set(String(point), index));
  for (const index of numbers.size <= MAX_LABELS ? numbers.values() : []) {
    painter.symbol({ radius: 4 }, route[index]).fill("paper").stroke("muted", 1.5);
    if (route.length > 1) painter.label(String(index + 1), route[index], [14, -13], "muted");
  }
  if (goal)
    painter.symbol({ radius: 4 }, goal).fill("ink").symbol({ radius: 9 }, goal).stroke("ink", 1.5);
}
