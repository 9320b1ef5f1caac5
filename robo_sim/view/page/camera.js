// From meters in the map to pixels on the canvas, and the gestures that pan and zoom.

const MIN_SCALE = 1e-4; // pixels in a metre
const MAX_SCALE = 2e4;
const CLICK_SLOP = 5; // pixels

/** Give a canvas as many pixels as the screen has there. Returns its context, in CSS pixels. */
export function hiDpiContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.round(side * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.lineJoin = "round";
  return context;
}

/** The largest of 1, 2, 5, 10, 20 and so on that is not above the limit. */
export function roundBelow(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return [5, 2, 1].map((digit) => digit * power).find((value) => value <= limit * (1 + 1e-9));
}

export class Camera {
  center = [0, 0];
  scale = 100;
  /** "fit" keeps the whole run in view, "follow" the robot in the middle; "free" stays put. */
  mode = "fit";

  constructor(canvas, onChange) {
    this.canvas = canvas;
    this.onChange = onChange;
    this.measure();
  }

  measure() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  toScreen([x, y]) {
    return [
      this.width / 2 + (x - this.center[0]) * this.scale,
      this.height / 2 - (y - this.center[1]) * this.scale,
    ];
  }

  toMap([left, top]) {
    return [
      this.center[0] + (left - this.width / 2) / this.scale,
      this.center[1] - (top - this.height / 2) / this.scale,
    ];
  }

  sees(point) {
    const [left, top] = this.toScreen(point);
    return left >= 0 && left <= this.width && top >= 0 && top <= this.height;
  }

  fit([left, bottom, right, top], margin) {
    const room = (pixels, meters) => Math.max(pixels - 48, 1) / (meters + 2 * margin);
    this.center = [(left + right) / 2, (bottom + top) / 2];
    this.scale = Math.min(
      room(this.width, right - left),
      room(this.height, top - bottom),
      MAX_SCALE,
    );
  }

  pan(right, down) {
    this.center = this.toMap([this.width / 2 + right, this.height / 2 + down]);
    this.mode = "free";
    this.onChange();
  }

  /** Zoom about a pixel. */
  zoom(factor, pixel = [this.width / 2, this.height / 2]) {
    const held = this.toMap(pixel);
    this.scale = Math.min(Math.max(this.scale * factor, MIN_SCALE), MAX_SCALE);
    const now = this.toMap(pixel);
    this.center = this.center.map((value, axis) => value + held[axis] - now[axis]);
    if (this.mode === "fit") this.mode = "free";
    this.onChange();
  }

  /** Pass pointer events to a handler, in map coordinates. A drag pans unless it grabs something. */
  listen(handler) {
    const canvas = this.canvas;
    const pointers = new Map();
    const pixelOf = (event) => [event.offsetX, event.offsetY];
    let [travelled, isDragging] = [0, false];

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, pixelOf(event));
      travelled = pointers.size > 1 ? Infinity : 0;
      if (isDragging) handler.cancelDrag();
      isDragging = pointers.size === 1 && handler.grab(this.toMap(pixelOf(event)));
    });
    canvas.addEventListener("pointermove", (event) => {
      const [now, before] = [pixelOf(event), pointers.get(event.pointerId)];
      handler.hover(this.toMap(now));
      if (!before) return;
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      const span = (from, to) => Math.hypot(from[0] - to[0], from[1] - to[1]);
      travelled = Math.max(travelled, span(before, now));
      if (travelled < CLICK_SLOP) return;
      pointers.set(event.pointerId, now);
      if (other) this.zoom(span(now, other) / Math.max(span(before, other), 1), other);
      else if (!isDragging) this.pan(before[0] - now[0], before[1] - now[1]);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (!pointers.delete(event.pointerId)) return;
      const point = this.toMap(pixelOf(event));
      if (travelled >= CLICK_SLOP && isDragging) handler.drop(point);
      else if (isDragging) handler.cancelDrag();
      else if (travelled < CLICK_SLOP) handler.click(point);
      isDragging = false;
    });
    canvas.addEventListener("pointercancel", (event) => {
      pointers.delete(event.pointerId);
      if (isDragging) handler.cancelDrag();
      isDragging = false;
    });
    const onWheel = (event) => {
      // In a notebook the wheel scrolls on, until the picture has been clicked.
      if (window !== window.top && !document.hasFocus()) return;
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), pixelOf(event));
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }
}
