// The picture of one moment, from the ground up. `shown` holds the layers that are on.

import { roundBelow } from "camera.js";
import { cornersOf, own } from "film.js";
import { drawModels } from "model.js";
import {
  DASHES,
  MOST_NAMED,
  drawCollisions,
  drawEllipse,
  drawFan,
  drawHits,
  drawRobot,
  drawRoute,
  drawTarget,
  drawTrail,
  drawWaypoints,
  hitsOf,
  pixelReach,
} from "robot.js";

/** The side of a square of the grid, in metres. It is also the scale bar's length. */
export const gridSpacing = (pen) => roundBelow((140 * pen.unit) / pen.camera.scale);

export function drawScene(pen, { film, pictures, targets, shown, selected, carried }, moment) {
  const { time, robots, obstacles } = moment;
  const chosen = robots.find((robot) => robot.name === selected);
  drawGrid(pen);
  for (const picture of pictures) if (shown.has(picture.layer)) drawPicture(pen, picture);
  const scan = shown.has("scan") && own(film.valueAt("scans", time), selected);
  const hits = scan ? hitsOf(scan) : [];
  if (scan) drawFan(pen, scan, hits);

  const visible = obstacles.filter((obstacle) =>
    shown.has(obstacle.moves ? "movers" : "obstacles"),
  );
  const models = obstacles.filter((obstacle) => obstacle.model);
  if (shown.has("low")) drawModels(pen, models, "low", "low", "low-edge");
  if (shown.has("obstacles")) drawModels(pen, models, "seen", "obstacle", "wall");
  for (const obstacle of visible.filter(({ model }) => !model)) {
    pen
      .shape(obstacle, obstacle.pose)
      .fill(obstacle.moves ? "mover" : "obstacle")
      .stroke("wall", 1);
  }
  // Of a crowd, only the chosen robot has all that it senses, plans and believes drawn in full.
  const others = robots.filter((robot) => robot !== chosen);
  const trailOf = (robot, kind) => film.trails.get(robot.name)[kind];
  if (shown.has("paths") && shown.has("truth")) {
    for (const robot of others)
      drawTrail(pen, trailOf(robot, "truth"), robot, "truth", time, false);
  }
  const route =
    (chosen && shown.has("waypoints") && own(film.valueAt("routes", time), selected)) || [];
  if (route.length > 1) drawRoute(pen, route, trailOf(chosen, "belief")[0]);
  for (const kind of chosen && shown.has("paths") ? ["truth", "belief"] : []) {
    if (shown.has(kind)) drawTrail(pen, trailOf(chosen, kind), chosen, kind, time, true);
  }
  if (chosen && shown.has("waypoints")) {
    for (const target of targets) if (target.robot === selected) drawTarget(pen, target);
    drawWaypoints(pen, route, chosen.goal);
  }
  drawHits(pen, hits);
  if (shown.has("collisions")) drawCollisions(pen, film, time);
  for (const robot of robots) drawRobot(pen, robot, shown, robot === chosen);
  for (const robot of shown.has("ellipse") ? robots : []) drawEllipse(pen, robot, robot === chosen);
  if (chosen && others.length && shown.has("truth") && pixelReach(pen, chosen.body) < 14) {
    pen.symbol({ radius: pixelReach(pen, chosen.body) + 4 }, chosen.truth).stroke("ink", 1.5);
  }
  drawNames(pen, robots, chosen, visible);
  if (carried) {
    for (const layer of carried.model ? ["low", "seen"] : [])
      drawModels(pen, [carried], layer, "obstacle", "ink");
    pen.shape(carried, carried.pose).fill("obstacle", 0.5).stroke("ink", 1.5, { dashes: DASHES });
  }
}

function drawGrid(pen) {
  const { context, camera } = pen;
  const spacing = gridSpacing(pen);
  const first = camera.toScreen(
    camera.toMap([0, 0]).map((value) => Math.round(value / spacing) * spacing),
  );
  context.beginPath();
  for (let left = first[0]; left < camera.width; left += spacing * camera.scale)
    context.rect(Math.round(left), 0, 1, camera.height);
  for (let top = first[1]; top < camera.height; top += spacing * camera.scale)
    context.rect(0, Math.round(top), camera.width, 1);
  pen.fill("grid");
}

/** A large map comes coarsely, with a part in detail. */
function drawPicture(pen, { whole, detail }) {
  const { context, camera } = pen;
  const paint = ({ image, origin, resolution }) => {
    context.globalAlpha = 1;
    context.imageSmoothingEnabled = resolution * camera.scale * devicePixelRatio < 1.5;
    context.imageSmoothingQuality = "medium";
    pen.at(origin, () => context.drawImage(image, 0, 0), resolution);
  };
  const isNear = detail && whole.resolution * camera.scale > 1.5;
  context.save();
  if (isNear) {
    paint(detail);
    pen.at(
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

/** The chosen robot's comes first, and a name that would cover an earlier one is left out. */
function drawNames(pen, robots, chosen, obstacles) {
  const others = robots.filter((robot) => robot !== chosen);
  const named =
    robots.length > 1
      ? [chosen, ...(others.length < MOST_NAMED ? others : [])].filter(Boolean)
      : [];
  const things = named.map(({ name, body, truth }) => ({ ...body, name, pose: truth }));
  // Among a world's many models, a scenario's few obstacles keep their names.
  const few = [obstacles, obstacles.filter(({ model }) => !model), []].find(
    (group) => group.length <= MOST_NAMED,
  );
  const taken = [];
  for (const thing of [...things, ...few]) {
    const corners = cornersOf(thing, thing.pose);
    const middle = corners.reduce((sum, [x]) => sum + x, 0) / corners.length;
    const foot = [middle, Math.min(...corners.map(([, y]) => y))];
    const [left, top] = pen.camera.toScreen(foot);
    const half = 3.3 * pen.unit * Math.min(thing.name.length, 24);
    if (
      taken.some(
        (other) =>
          Math.abs(other.left - left) < other.half + half &&
          Math.abs(other.top - top) < 13 * pen.unit,
      )
    )
      continue;
    taken.push({ left, top, half });
    pen.label(thing.name, foot, [0, 13], thing.name === chosen?.name ? "ink" : "muted");
  }
}
