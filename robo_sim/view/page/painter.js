// Draws shapes that lie in the map, with lines and text that keep their size on the screen.

import { hiDpiContext } from "camera.js";

const style = getComputedStyle(document.documentElement);
const colors = new Map();

/** Look up a color by its name in style.css. */
export function color(name) {
  if (!colors.has(name)) colors.set(name, style.getPropertyValue(`--${name}`).trim());
  return colors.get(name);
}

/** The page's font size, which grows on a projector. */
export const fontSize = () => parseFloat(style.fontSize);

export class Painter {
  constructor(canvas, camera) {
    this.camera = camera;
    this.context = hiDpiContext(canvas);
    this.unit = fontSize() / 14;
    this.context.font = `${12 * this.unit}px system-ui, sans-serif`;
    this.context.textAlign = "center";
    this.context.textBaseline = "middle";
  }

  /** Begin a path, and trace it in meters about a pose. */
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
    Object.assign(this.context, { fillStyle: color(name), globalAlpha: opacity });
    this.context.fill();
    return this;
  }

  stroke(name, width, { dashes = [], opacity = 1 } = {}) {
    Object.assign(this.context, {
      strokeStyle: color(name),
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
      fillStyle: color(name),
      strokeStyle: color("paper"),
      lineWidth: 3,
      globalAlpha: 1,
    });
    context.setLineDash([]);
    context.strokeText(short, left, top);
    context.fillText(short, left, top);
  }
}
