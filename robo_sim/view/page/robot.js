// Draws a robot, and what belongs to it: its paths, collisions, scan and route.

import { indexAt, isKnown } from "film.js";

export const MOST_NAMED = 30;
const MOST_COLLISIONS = 200; // the latest
const LEAST_REACH = 7; // pixels; a robot is never drawn smaller
export const DASHES = [6, 4];
const CROSS = [
  [3, 3],
  [-3, -3],
  [0, 0],
  [3, -3],
  [-3, 3],
  [0, 0],
];

export const reachOf = ({ radius, corners }) =>
  radius ?? Math.max(...corners.map((corner) => Math.hypot(...corner)));

export const pixelReach = (pen, body) =>
  Math.max((reachOf(body) * pen.camera.scale) / pen.unit, LEAST_REACH);

export function drawRobot(pen, { body, truth, belief }, shown, isChosen) {
  const reach = reachOf(body);
  const size = (pixelReach(pen, body) * pen.unit) / (reach * pen.camera.scale);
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
    pen.symbol({ radius: 5 }, truth).fill("truth");
  else if (shown.has("truth") && isKnown(truth)) {
    pen.shape(body, truth, size).stroke("paper", 2).fill("truth");
    const wheels = (context) =>
      body.wheels.forEach(([x, y, length, width]) =>
        context.rect(x - length / 2, y - width / 2, length, width),
      );
    pen.at(truth, wheels, size).fill("ink");
    pen.shape(nose, truth, size).fill("paper");
  }
  if (shown.has("belief") && isKnown(belief)) {
    const isSmall = pixelReach(pen, body) < 2 * LEAST_REACH;
    pen
      .shape(body, belief, size)
      .stroke("belief", isChosen ? 2 : 1, { dashes: isSmall ? [3.5, 2] : DASHES });
    if (isChosen) pen.shape(nose, belief, size).stroke("belief", isSmall ? 1 : 1.5);
    else if (shown.has("truth")) pen.line([truth, belief]).stroke("belief", 1, { opacity: 0.3 });
  }
}

export function drawEllipse(pen, { belief: [x, y], ellipse }, isChosen) {
  if (!ellipse) return;
  const [long, short, direction] = ellipse;
  pen.at([x, y, direction], (context) => context.ellipse(0, 0, long, short, 0, 0, 2 * Math.PI));
  // After a long drive it is larger than the picture, and would only tint that.
  if (long * pen.camera.scale < pen.camera.width) pen.fill("belief", isChosen ? 0.13 : 0.05);
  if (isChosen) pen.stroke("belief", 1, { opacity: 0.6 });
}

export function drawTrail(pen, points, robot, kind, time, isChosen) {
  const { context, camera } = pen;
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
  if (!isChosen || segments > 1000)
    pen.stroke(kind, 1 / pen.unit / devicePixelRatio, { opacity: 0.6 });
  else pen.stroke(kind, 2.2, { dashes: kind === "belief" ? DASHES : [] });
}

export function drawCollisions(pen, film, time) {
  const entries = film.tracks.marks.slice(0, indexAt(film.tracks.marks, time) + 1);
  const collisions = entries.flatMap(([, marks]) => marks.filter((mark) => mark.pose));
  for (const { robot, pose } of collisions.slice(-MOST_COLLISIONS)) {
    const body = film.valueAt("cast", time).bodies[robot];
    pen.shape(body, pose).fill("collision", 0.3).stroke("collision", 6);
    // Beside the body, since the robot often stays where it has struck.
    const aside = (0.75 * (pixelReach(pen, body) + 6) * pen.unit) / pen.camera.scale;
    const badge = [pose[0] - aside, pose[1] + aside];
    pen.symbol({ radius: 6.5 }, badge).fill("collision").stroke("paper", 1);
    pen.symbol({ corners: CROSS }, badge).stroke("ink", 1.5);
  }
}

/** Where each beam ends; null if it met nothing. `origin` is the lidar's after it has `moved`. */
export function hitsOf({ origin, moved = [0, 0, 0], spacing, steps }) {
  let millimetres = 0;
  return steps.map((step, beam) => {
    millimetres += step;
    const toCome = 1 - beam / steps.length;
    const [x, y, firstBeam] = origin.map((value, axis) => value - toCome * moved[axis]);
    const [range, angle] = [millimetres / 1000, firstBeam + beam * spacing];
    return range ? [x + range * Math.cos(angle), y + range * Math.sin(angle)] : null;
  });
}

export function drawFan(pen, { origin, spacing }, hits) {
  const goesRound = Math.abs(spacing) * (hits.length + 0.5) > 2 * Math.PI;
  pen.line([...hits, ...(goesRound ? [] : [null])].map((hit) => hit ?? origin)).fill("scan", 0.08);
}

export function drawHits(pen, hits) {
  const radius = 1.8 * pen.unit;
  pen.context.beginPath();
  for (const [left, top] of hits.filter(Boolean).map((hit) => pen.camera.toScreen(hit))) {
    pen.context.rect(left - radius, top - radius, 2 * radius, 2 * radius);
  }
  pen.fill("scan");
}

/** Where a scenario or a maze wants the robot to truly get. */
export function drawTarget(pen, { place, tolerance }) {
  pen.shape({ radius: tolerance }, place).stroke("muted", 1.5, { dashes: [2, 3] });
  pen.label("reach", [place[0], place[1] + tolerance], [0, -9], "muted");
}

/** From where the path starts, unless a live page has forgotten that. */
export function drawRoute(pen, route, [startTime, start]) {
  pen.line(startTime < 1 ? [start.pose, ...route] : route).stroke("muted", 1, { opacity: 0.45 });
}

export function drawWaypoints(pen, route, goal) {
  const numbers = new Map();
  route.forEach((point, index) => numbers.has(String(point)) || numbers.set(String(point), index));
  for (const index of numbers.size <= MOST_NAMED ? numbers.values() : []) {
    pen.symbol({ radius: 4 }, route[index]).fill("paper").stroke("muted", 1.5);
    if (route.length > 1) pen.label(String(index + 1), route[index], [14, -13], "muted");
  }
  if (goal)
    pen.symbol({ radius: 4 }, goal).fill("ink").symbol({ radius: 9 }, goal).stroke("ink", 1.5);
}
