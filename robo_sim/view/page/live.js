// Shows a running simulator, and passes on what the viewer asks of it.

import { worldCorners, distance } from "timeline.js";
import { Connection } from "connection.js";
import { byId } from "view.js";

const ARROWS = ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"];
const REPEAT = 100; // ms between the commands of a key that is held
const CATCH_UP_TIME = 0.12; // s in which the picture catches up with a new frame
const NOTICE_TIME = 5000; // ms

function contains(obstacle, [x, y], pixel) {
  if (obstacle.model) return obstacle.model.contains(obstacle.pose, [x, y], pixel);
  if (obstacle.radius) return distance(obstacle.pose, [x, y]) <= obstacle.radius;
  const corners = worldCorners(obstacle, obstacle.pose);
  const crossings = corners.filter(([ax, ay], index) => {
    const [bx, by] = corners.at(index - 1);
    return ay > y !== by > y && x < ax + ((y - ay) * (bx - ax)) / (by - ay);
  });
  return crossings.length % 2 === 1;
}

export class Live {
  #status = {};
  #held = new Set();
  #playbackRate = 0; // displayed seconds for each second of wall time
  #hasSteered = false;
  #dragOffset; // from the dragged obstacle's origin to the pointer
  #noticeTimer;

  constructor(view) {
    this.view = Object.assign(view, { chartSpan: 30, minSpan: 3 });
    document.body.classList.add("is-live");
    this.connection = new Connection(
      (message) => this.#onMessage(message),
      (error) => this.#showConnection(error, true),
    );
    this.keys = {
      " ": () => this.#command({ kind: this.#status.paused ? "resume" : "pause" }),
      r: () => this.#command({ kind: "reset" }),
      Enter: () => this.#actAtCrosshair(),
      Escape: () => this.cancelDrag(),
      ...Object.fromEntries(ARROWS.map((key) => [key, () => this.#hold(key, true)])),
    };
    byId("play").onclick = this.keys[" "];
    byId("reset").onclick = this.keys.r;
    addEventListener("keyup", ({ key }) => this.#hold(key, false));
    addEventListener("blur", () => ARROWS.forEach((key) => this.#hold(key, false)));
    addEventListener("pointerdown", () => document.body.classList.remove("is-aiming"));
    addEventListener(
      "keydown",
      ({ key }) => /^[wasd]$/i.test(key) && document.body.classList.add("is-aiming"),
    );
    for (const button of byId("pad").children) {
      button.onpointerdown = () => this.#hold(button.dataset.key, true);
      button.onpointerup = button.onpointerleave = () => this.#hold(button.dataset.key, false);
      button.oncontextmenu = (event) => event.preventDefault();
    }
    setInterval(() => this.#held.size && !this.connection.isBusy && this.#drive(), REPEAT);
    view.camera.listen(this);
  }

  /** Advance by this much wall time. */
  advance(seconds) {
    const { view } = this;
    view.seek(Math.min(view.time + seconds * this.#playbackRate, view.timeline.end));
    byId("clock").textContent = `${view.time.toFixed(1)} s`;
    if (document.body.classList.contains("is-aiming")) this.hover(view.camera.center);
  }

  grab(point) {
    const { state, shown, camera } = this.view;
    const obstacle = state?.obstacles.findLast(
      (item) =>
        shown.has(item.moves ? "movers" : "obstacles") && contains(item, point, 1 / camera.scale),
    );
    if (!obstacle) return false;
    this.#dragOffset = [0, 1].map((axis) => point[axis] - obstacle.pose[axis]);
    this.view.dragged = { ...obstacle };
    this.view.redraw();
    return true;
  }

  hover(point) {
    const { dragged } = this.view;
    this.view.showPosition(point);
    if (!dragged) return;
    dragged.pose = [
      point[0] - this.#dragOffset[0],
      point[1] - this.#dragOffset[1],
      dragged.pose[2],
    ];
    this.view.redraw();
  }

  drop(point) {
    this.hover(point);
    const { dragged } = this.view;
    if (dragged)
      this.#command({ kind: "move", name: dragged.name, x: dragged.pose[0], y: dragged.pose[1] });
    this.cancelDrag();
  }

  cancelDrag() {
    this.view.dragged = undefined;
    this.view.redraw();
  }

  click([x, y]) {
    if (!this.view.selectAt([x, y]))
      this.#command({ kind: "goal", name: this.view.selected, x, y });
  }

  #actAtCrosshair() {
    const { camera, dragged } = this.view;
    if (!document.body.classList.contains("is-aiming")) document.body.classList.add("is-aiming");
    else if (dragged) this.drop(camera.center);
    else if (!this.grab(camera.center)) this.click(camera.center);
  }

  #hold(key, isDown) {
    if (this.#held.has(key) === isDown) return;
    this.#held[isDown ? "add" : "delete"](key);
    byId("pad").querySelector(`[data-key=${key}]`).ariaPressed = isDown;
    this.#drive();
  }

  #drive() {
    const [up, down, left, right] = ARROWS.map((key) => Number(this.#held.has(key)));
    this.#command({ kind: "drive", name: this.view.selected, x: up - down, y: left - right });
  }

  #command(command) {
    this.#hasSteered = true;
    if (!document.body.classList.contains("is-cut-off")) this.connection.send(command);
  }

  async #onMessage({ scene, tracks, status }) {
    const { view } = this;
    if (scene) await view.open(scene);
    view.add(tracks);
    if (scene) view.seek(view.timeline.end);
    view.timeline.trimHistory();
    if (tracks.poses) this.#playbackRate = (view.timeline.end - view.time) / CATCH_UP_TIME;
    if (tracks.routes && !this.#hasSteered) view.refit();
    if (view.timeline.layers.has("waypoints")) view.minSpan = this.#hasSteered ? 3 : 1;
    if (!scene && status.notice[0] !== this.#status.notice[0]) this.#notify(status.notice[1]);
    this.#status = status;
    byId("play").textContent = status.paused ? "Resume" : "Pause";
    byId("verdict").textContent = status.verdict;
    document.body.classList.toggle("has-ended", status.ended);
    if (status.ended) this.#showConnection("The simulator has ended", true);
    else this.#showConnection(status.paused ? "Paused" : "Live", false);
  }

  #notify(text) {
    const show = (notice) => Object.assign(this.view, { notice }).redraw();
    show(text);
    clearTimeout(this.#noticeTimer);
    this.#noticeTimer = setTimeout(() => show(""), NOTICE_TIME);
  }

  #showConnection(text, isDisconnected) {
    if (byId("connection").textContent !== text) byId("connection").textContent = text;
    document.body.classList.toggle("is-cut-off", isDisconnected);
  }
}
