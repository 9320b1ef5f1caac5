// Draws shapes that lie in the map, with lines and letters that keep their size on the screen.

import { sharpContext } from "camera.js";

const style = getComputedStyle(document.documentElement);
const colours = new Map();

/** By its name in style.css. */
export function colour(name) {
  if (!colours.has(name)) colours.set(name, style.getPropertyValue(`--${name}`).trim());
  return colours.get(name);
}

/** The size of the page's letters, which grows on a projector. */
export const letterSize = () => parseFloat(style.fontSize);

export class Pen {
  constructor(canvas, camera) {
    this.camera = camera;
    this.context = sharpContext(canvas);
    this.unit = letterSize() / 14;
    this.context.font = `${12 * this.unit}px system-ui, sans-serif`;
    this.context.textAlign = "center";
    this.context.textBaseline = "middle";
  }

  /** Begin a path, and trace it in metres about a pose. */
  at(pose, trace, magnification = 1) {
    const { context, camera } = this;
    context.beginPath();
    context.save();
    // The offset is worked out here, since a canvas lacks the digits for UTM coordinates.
    context.translate(...camera.toScreen(pose));
    context.scale(camera.scale * magnification, -camera.scale * magnification);
    context.rotate(pose[2] ?? 0);
    trace(context);
    context.restore();
    return this;
  }

  shape({ radius, corners }, pose, magnification = 1) {
    const trace = (context) => {
      if (radius) context.arc(0, 0, radius, 0, 2 * Math.PI);
      else for (const corner of corners) context.lineTo(...corner);
      context.closePath();
    };
    return this.at(pose, trace, magnification);
  }

  /** A shape whose size is on the screen, and not in the map. */
  symbol(shape, pose) {
    return this.shape(shape, pose, this.unit / this.camera.scale);
  }

  line(points) {
    this.context.beginPath();
    for (const point of points) this.context.lineTo(...this.camera.toScreen(point));
    return this;
  }

  fill(name, opacity = 1) {
    Object.assign(this.context, { fillStyle: colour(name), globalAlpha: opacity });
    this.context.fill();
    return this;
  }

  stroke(name, width, { dashes = [], opacity = 1 } = {}) {
    Object.assign(this.context, {
      strokeStyle: colour(name),
      lineWidth: width * this.unit,
      globalAlpha: opacity,
    });
    this.context.setLineDash(dashes.map((length) => length * this.unit));
    this.context.stroke();
    return this;
  }

  /** Text with a white rim, so many pixels to the right of a point and below it. */
  label(text, point, offset, name = "ink") {
    const [left, top] = this.camera
      .toScreen(point)
      .map((pixel, axis) => pixel + offset[axis] * this.unit);
    const short = text.length > 24 ? `${text.slice(0, 23)}…` : text;
    const context = this.context;
    Object.assign(context, {
      fillStyle: colour(name),
      strokeStyle: colour("paper"),
      lineWidth: 3,
      globalAlpha: 1,
    });
    context.setLineDash([]);
    context.strokeText(short, left, top);
    context.fillText(short, left, top);
  }
}
