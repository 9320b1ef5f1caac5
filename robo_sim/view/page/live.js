// Shows a running simulator, and passes on what the viewer asks of it.

import { cornersOf, distance } from "film.js";
import { Link } from "link.js";
import { byId } from "view.js";

const ARROWS = ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"];
const REPEAT = 100; // ms between the orders of a key that is held
const GLIDE = 0.12; // s in which the picture catches up with a new frame
const NOTICE_TIME = 5000; // ms

function contains(obstacle, [x, y], pixel) {
  if (obstacle.model) return obstacle.model.contains(obstacle.pose, [x, y], pixel);
  if (obstacle.radius) return distance(obstacle.pose, [x, y]) <= obstacle.radius;
  const corners = cornersOf(obstacle, obstacle.pose);
  const crossings = corners.filter(([ax, ay], index) => {
    const [bx, by] = corners.at(index - 1);
    return ay > y !== by > y && x < ax + ((y - ay) * (bx - ax)) / (by - ay);
  });
  return crossings.length % 2 === 1;
}

export class Live {
  #status = {};
  #held = new Set();
  #pace = 0; // of the picture's time, against the wall's
  #hasSteered = false;
  #grip; // from the carried obstacle's origin to the hand
  #noticeTimer;

  constructor(view) {
    this.view = Object.assign(view, { chartSpan: 30, leastSpan: 3 });
    document.body.classList.add("is-live");
    this.link = new Link(
      (message) => this.#take(message),
      (fault) => this.#showConnection(fault, true),
    );
    this.keys = {
      " ": () => this.#order({ order: this.#status.paused ? "resume" : "pause" }),
      r: () => this.#order({ order: "reset" }),
      Enter: () => this.#actAtCross(),
      Escape: () => this.letGo(),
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
    setInterval(() => this.#held.size && !this.link.isBusy && this.#drive(), REPEAT);
    view.camera.listen(this);
  }

  /** So many seconds have passed on the wall. */
  advance(seconds) {
    const { view } = this;
    view.seek(Math.min(view.time + seconds * this.#pace, view.film.end));
    byId("clock").textContent = `${view.time.toFixed(1)} s`;
    if (document.body.classList.contains("is-aiming")) this.hover(view.camera.centre);
  }

  grab(point) {
    const { moment, shown, camera } = this.view;
    const obstacle = moment?.obstacles.findLast(
      (item) =>
        shown.has(item.moves ? "movers" : "obstacles") && contains(item, point, 1 / camera.scale),
    );
    if (!obstacle) return false;
    this.#grip = [0, 1].map((axis) => point[axis] - obstacle.pose[axis]);
    this.view.carried = { ...obstacle };
    this.view.redraw();
    return true;
  }

  hover(point) {
    const { carried } = this.view;
    this.view.showPosition(point);
    if (!carried) return;
    carried.pose = [point[0] - this.#grip[0], point[1] - this.#grip[1], carried.pose[2]];
    this.view.redraw();
  }

  drop(point) {
    this.hover(point);
    const { carried } = this.view;
    if (carried)
      this.#order({ order: "move", name: carried.name, x: carried.pose[0], y: carried.pose[1] });
    this.letGo();
  }

  letGo() {
    this.view.carried = undefined;
    this.view.redraw();
  }

  click([x, y]) {
    if (!this.view.selectAt([x, y])) this.#order({ order: "goal", name: this.view.selected, x, y });
  }

  #actAtCross() {
    const { camera, carried } = this.view;
    if (!document.body.classList.contains("is-aiming")) document.body.classList.add("is-aiming");
    else if (carried) this.drop(camera.centre);
    else if (!this.grab(camera.centre)) this.click(camera.centre);
  }

  #hold(key, isDown) {
    if (this.#held.has(key) === isDown) return;
    this.#held[isDown ? "add" : "delete"](key);
    byId("pad").querySelector(`[data-key=${key}]`).ariaPressed = isDown;
    this.#drive();
  }

  #drive() {
    const [up, down, left, right] = ARROWS.map((key) => Number(this.#held.has(key)));
    this.#order({ order: "drive", name: this.view.selected, x: up - down, y: left - right });
  }

  #order(order) {
    this.#hasSteered = true;
    if (!document.body.classList.contains("is-cut-off")) this.link.send(order);
  }

  async #take({ setting, tracks, status }) {
    const { view } = this;
    if (setting) await view.open(setting);
    view.add(tracks);
    if (setting) view.seek(view.film.end);
    view.film.forgetThePast();
    if (tracks.poses) this.#pace = (view.film.end - view.time) / GLIDE;
    if (tracks.routes && !this.#hasSteered) view.refit();
    if (view.film.layers.has("waypoints")) view.leastSpan = this.#hasSteered ? 3 : 1;
    if (!setting && status.notice[0] !== this.#status.notice[0]) this.#notify(status.notice[1]);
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

  #showConnection(text, isCutOff) {
    if (byId("connection").textContent !== text) byId("connection").textContent = text;
    document.body.classList.toggle("is-cut-off", isCutOff);
  }
}
