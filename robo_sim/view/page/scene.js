// Draws one frame, from the bottom layer up. `shown` holds the layers that are on.

import { roundBelow } from "camera.js";
import { worldCorners, getOwn } from "timeline.js";
import { drawModels } from "model.js";
import {
  DASHES,
  MAX_LABELS,
  drawCollisions,
  drawEllipse,
  drawFan,
  drawHits,
  drawRobot,
  drawRoute,
  drawTarget,
  drawTrail,
  drawWaypoints,
  scanPoints,
  pixelRadius,
} from "robot.js";

/** The side of a square of the grid, in meters. It is also the scale bar's length. */
export const gridSpacing = (painter) => roundBelow((140 * painter.unit) / painter.camera.scale);

export function drawScene(
  painter,
  { timeline, pictures, targets, shown, selected, dragged },
  state,
) {
  const { time, robots, obstacles } = state;
  const selectedRobot = robots.find((robot) => robot.name === selected);
  drawGrid(painter);
  for (const picture of pictures) if (shown.has(picture.layer)) drawPicture(painter, picture);
  const scan = shown.has("scan") && getOwn(timeline.valueAt("scans", time), selected);
  const hits = scan ? scanPoints(scan) : [];
  if (scan) drawFan(painter, scan, hits);

  const visible = obstacles.filter((obstacle) =>
    shown.has(obstacle.moves ? "movers" : "obstacles"),
  );
  const models = obstacles.filter((obstacle) => obstacle.model);
  if (shown.has("low")) drawModels(painter, models, "low", "low", "low-edge");
  if (shown.has("obstacles")) drawModels(painter, models, "seen", "obstacle", "wall");
  for (const obstacle of visible.filter(({ model }) => !model)) {
    painter
      .shape(obstacle, obstacle.pose)
      .fill(obstacle.moves ? "mover" : "obstacle")
      .stroke("wall", 1);
  }
  // Of a crowd, only the selected robot has its scan, route and odometry path drawn.
  const others = robots.filter((robot) => robot !== selectedRobot);
  const trailOf = (robot, kind) => timeline.trails.get(robot.name)[kind];
  if (shown.has("paths") && shown.has("truth")) {
    for (const robot of others)
      drawTrail(painter, trailOf(robot, "truth"), robot, "truth", time, false);
  }
  const route =
    (selectedRobot &&
      shown.has("waypoints") &&
      getOwn(timeline.valueAt("routes", time), selected)) ||
    [];
  if (route.length > 1) drawRoute(painter, route, trailOf(selectedRobot, "belief")[0]);
  for (const kind of selectedRobot && shown.has("paths") ? ["truth", "belief"] : []) {
    if (shown.has(kind))
      drawTrail(painter, trailOf(selectedRobot, kind), selectedRobot, kind, time, true);
  }
  if (selectedRobot && shown.has("waypoints")) {
    for (const target of targets) if (target.robot === selected) drawTarget(painter, target);
    drawWaypoints(painter, route, selectedRobot.goal);
  }
  drawHits(painter, hits);
  if (shown.has("collisions")) drawCollisions(painter, timeline, time);
  for (const robot of robots) drawRobot(painter, robot, shown, robot === selectedRobot);
  for (const robot of shown.has("ellipse") ? robots : [])
    drawEllipse(painter, robot, robot === selectedRobot);
  if (
    selectedRobot &&
    others.length &&
    shown.has("truth") &&
    pixelRadius(painter, selectedRobot.body) < 14
  ) {
    painter
      .symbol({ radius: pixelRadius(painter, selectedRobot.body) + 4 }, selectedRobot.truth)
      .stroke("ink", 1.5);
  }
  drawNames(painter, robots, selectedRobot, visible);
  if (dragged) {
    for (const layer of dragged.model ? ["low", "seen"] : [])
      drawModels(painter, [dragged], layer, "obstacle", "ink");
    painter
      .shape(dragged, dragged.pose)
      .fill("obstacle", 0.5)
      .stroke("ink", 1.5, { dashes: DASHES });
  }
}

function drawGrid(painter) {
  const { context, camera } = painter;
  const spacing = gridSpacing(painter);
  const first = camera.toScreen(
    camera.toMap([0, 0]).map((value) => Math.round(value / spacing) * spacing),
  );
  context.beginPath();
  for (let left = first[0]; left < camera.width; left += spacing * camera.scale)
    context.rect(Math.round(left), 0, 1, camera.height);
  for (let top = first[1]; top < camera.height; top += spacing * camera.scale)
    context.rect(0, Math.round(top), camera.width, 1);
  painter.fill("grid");
}

/** Draw a map or a floor. A large one is coarse, with one part in detail. */
function drawPicture(painter, { whole, detail }) {
  const { context, camera } = painter;
  const paint = ({ image, origin, resolution }) => {
    context.globalAlpha = 1;
    context.imageSmoothingEnabled = resolution * camera.scale * devicePixelRatio < 1.5;
    context.imageSmoothingQuality = "medium";
    painter.at(origin, () => context.drawImage(image, 0, 0), resolution);
  };
  const isNear = detail && whole.resolution * camera.scale > 1.5;
  context.save();
  if (isNear) {
    paint(detail);
    painter.at(
      detail.origin,
      () => context.rect(0, 0, detail.image.width, detail.image.height),
      detail.resolution,
    );
    context.rect(0, 0, camera.width, camera.height);
    context.clip("evenodd");
  }
  paint(whole);
  context.restore();
}

/** Label the selected robot first, and skip any label that would cover an earlier one. */
function drawNames(painter, robots, selectedRobot, obstacles) {
  const others = robots.filter((robot) => robot !== selectedRobot);
  const named =
    robots.length > 1
      ? [selectedRobot, ...(others.length < MAX_LABELS ? others : [])].filter(Boolean)
      : [];
  const items = named.map(({ name, body, truth }) => ({ ...body, name, pose: truth }));
  // Among a world's many models, a scenario's few obstacles keep their names.
  const few = [obstacles, obstacles.filter(({ model }) => !model), []].find(
    (group) => group.length <= MAX_LABELS,
  );
  const taken = [];
  for (const item of [...items, ...few]) {
    const corners = worldCorners(item, item.pose);
    const middle = corners.reduce((sum, [x]) => sum + x, 0) / corners.length;
    const foot = [middle, Math.min(...corners.map(([, y]) => y))];
    const [left, top] = painter.camera.toScreen(foot);
    const half = 3.3 * painter.unit * Math.min(item.name.length, 24);
    if (
      taken.some(
        (other) =>
          Math.abs(other.left - left) < other.half + half &&
          Math.abs(other.top - top) < 13 * painter.unit,
      )
    )
      continue;
    taken.push({ left, top, half });
    painter.label(item.name, foot, [0, 13], item.name === selectedRobot?.name ? "ink" : "muted");
  }
}
