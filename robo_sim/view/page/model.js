// A model of a Gazebo world, which may have thousands of parts. Its paths are traced only once.
// A part is in millimetres: x, y and a radius, or else x, y, x, y and so on.

import { colour } from "pen.js";

const MILLIMETRE = 0.001;
const GRIP = 6; // pixels; an edge is as wide as this to the hand
const MOST_IN_WIDE_LINES = 10000; // numbers; lines of one screen pixel are drawn far faster
const probe = document.createElement("canvas").getContext("2d");

const pointsOf = (part) =>
  Array.from({ length: part.length >> 1 }, (_, index) => part.slice(2 * index, 2 * index + 2));

/** Areas all go round the same way, so that two which overlap leave no hole. */
function counterClockwise(points) {
  const area = points.reduce((sum, [x, y], index) => {
    const [lastX, lastY] = points.at(index - 1);
    return sum + lastX * y - lastY * x;
  }, 0);
  return area < 0 ? points.reverse() : points;
}

function trace(parts) {
  const [areas, edges] = [new Path2D(), new Path2D()];
  for (const part of parts) {
    if (part.length === 3) {
      areas.moveTo(part[0] + part[2], part[1]);
      areas.arc(...part, 0, 2 * Math.PI);
      continue;
    }
    const [first, ...others] = counterClockwise(pointsOf(part));
    const path = others.length > 1 ? areas : edges;
    path.moveTo(...first);
    for (const point of path === areas ? [...others, first] : others) path.lineTo(...point);
  }
  return { areas, edges, size: parts.reduce((sum, part) => sum + part.length, 0) };
}

/** The corners of the box round the parts, in metres. */
function boxRound(parts) {
  let [left, bottom, right, top] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const part of parts) {
    const radius = part.length === 3 ? part[2] : 0;
    for (const [x, y] of pointsOf(part)) {
      [left, right] = [Math.min(left, x - radius), Math.max(right, x + radius)];
      [bottom, top] = [Math.min(bottom, y - radius), Math.max(top, y + radius)];
    }
  }
  return pointsOf(
    [left, bottom, right, bottom, right, top, left, top].map((at) => at * MILLIMETRE),
  );
}

export class Model {
  /** A lidar sees the `seen` parts. A body also hits the `low` ones. */
  constructor({ low, seen }) {
    this.low = low.length ? trace(low) : undefined;
    this.seen = seen.length ? trace(seen) : undefined;
    this.corners = boxRound([...low, ...seen]);
  }

  /** Whether a point of the map is on one of its parts. `pixel` is in metres. */
  contains([x, y, yaw], point, pixel) {
    const [east, north] = [point[0] - x, point[1] - y].map((way) => way / MILLIMETRE);
    const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
    const own = [cos * east + sin * north, cos * north - sin * east];
    probe.lineWidth = (GRIP * pixel) / MILLIMETRE;
    return [this.low, this.seen]
      .filter(Boolean)
      .some(
        ({ areas, edges }) =>
          probe.isPointInPath(areas, ...own) || probe.isPointInStroke(edges, ...own),
      );
  }
}

/** One layer of these obstacles' models. */
export function drawModels(pen, obstacles, layer, fill, stroke) {
  const { context, camera } = pen;
  context.setLineDash([]);
  Object.assign(context, { fillStyle: colour(fill), strokeStyle: colour(stroke), globalAlpha: 1 });
  const drawn = obstacles.filter(({ model }) => model[layer]);
  const size = drawn.reduce((sum, { model }) => sum + model[layer].size, 0);
  const pixels = size > MOST_IN_WIDE_LINES ? 0.99 / devicePixelRatio : pen.unit;
  for (const { model, pose } of drawn) {
    const paint = () => {
      context.lineWidth = pixels / (camera.scale * MILLIMETRE);
      context.fill(model[layer].areas);
      context.stroke(model[layer].areas);
      context.stroke(model[layer].edges);
    };
    pen.at(pose, paint, MILLIMETRE);
  }
}
