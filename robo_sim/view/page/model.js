// A model of a Gazebo world, which may have thousands of parts. Its paths are traced only once.
// A part is in millimeters: x, y and a radius, or else x, y, x, y and so on.

import { color } from "painter.js";

const MILLIMETER = 0.001;
const HIT_WIDTH = 6; // pixels; an edge is as wide as this to the pointer
const MAX_WIDE_LINE_SIZE = 10000; // numbers; lines of one screen pixel are drawn far faster
const probe = document.createElement("canvas").getContext("2d");

const toPoints = (part) =>
  Array.from({ length: part.length >> 1 }, (_, index) => part.slice(2 * index, 2 * index + 2));

/** Give all polygons one winding, so that two which overlap leave no hole. */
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
    const [first, ...others] = counterClockwise(toPoints(part));
    const path = others.length > 1 ? areas : edges;
    path.moveTo(...first);
    for (const point of path === areas ? [...others, first] : others) path.lineTo(...point);
  }
  return { areas, edges, size: parts.reduce((sum, part) => sum + part.length, 0) };
}

/** The corners of the box round the parts, in meters. */
function boundingBox(parts) {
  let [left, bottom, right, top] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const part of parts) {
    const radius = part.length === 3 ? part[2] : 0;
    for (const [x, y] of toPoints(part)) {
      [left, right] = [Math.min(left, x - radius), Math.max(right, x + radius)];
      [bottom, top] = [Math.min(bottom, y - radius), Math.max(top, y + radius)];
    }
  }
  return toPoints(
    [left, bottom, right, bottom, right, top, left, top].map((at) => at * MILLIMETER),
  );
}

export class Model {
  /** A lidar sees the `seen` parts. A body also hits the `low` ones. */
  constructor({ low, seen }) {
    this.low = low.length ? trace(low) : undefined;
    this.seen = seen.length ? trace(seen) : undefined;
    this.corners = boundingBox([...low, ...seen]);
  }

  /** Whether a point of the map is on one of its parts. `pixel` is in meters. */
  contains([x, y, yaw], point, pixel) {
    const [east, north] = [point[0] - x, point[1] - y].map((way) => way / MILLIMETER);
    const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
    const local = [cos * east + sin * north, cos * north - sin * east];
    probe.lineWidth = (HIT_WIDTH * pixel) / MILLIMETER;
    return [this.low, this.seen]
      .filter(Boolean)
      .some(
        ({ areas, edges }) =>
          probe.isPointInPath(areas, ...local) || probe.isPointInStroke(edges, ...local),
      );
  }
}

/** Draw one layer of these obstacles' models. */
export function drawModels(painter, obstacles, layer, fill, stroke) {
  const { context, camera } = painter;
  context.setLineDash([]);
  Object.assign(context, { fillStyle: color(fill), strokeStyle: color(stroke), globalAlpha: 1 });
  const drawn = obstacles.filter(({ model }) => model[layer]);
  const size = drawn.reduce((sum, { model }) => sum + model[layer].size, 0);
  const pixels = size > MAX_WIDE_LINE_SIZE ? 0.99 / devicePixelRatio : painter.unit;
  for (const { model, pose } of drawn) {
    const paint = () => {
      context.lineWidth = pixels / (camera.scale * MILLIMETER);
      context.fill(model[layer].areas);
      context.stroke(model[layer].areas);
      context.stroke(model[layer].edges);
    };
    painter.at(pose, paint, MILLIMETER);
  }
}
