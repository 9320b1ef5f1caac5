// Plays a film that lies in the page itself.

import { element } from "charts.js";
import { indexAt } from "film.js";
import { byId } from "view.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 16, 64, 256];
const PLACES_ON_BAR = 300; // marks that are nearer share a button

export class Replay {
  #isPlaying = false;

  constructor(view) {
    this.view = view;
    const speed = byId("speed");
    speed.replaceChildren(
      ...SPEEDS.map((factor) => new Option(`${factor}×`, factor, factor === 1, factor === 1)),
    );
    const changeSpeed = (steps) =>
      (speed.selectedIndex = Math.min(Math.max(speed.selectedIndex + steps, 0), SPEEDS.length - 1));
    this.keys = {
      " ": () => this.#play(!this.#isPlaying),
      ArrowLeft: (event) => this.#step("poses", event.shiftKey ? -10 : -1),
      ArrowRight: (event) => this.#step("poses", event.shiftKey ? 10 : 1),
      "[": () => this.#step("marks", -1),
      "]": () => this.#step("marks", 1),
      Home: () => this.#stopAt(0),
      End: () => this.#stopAt(view.film.end),
      "<": () => changeSpeed(-1),
      ">": () => changeSpeed(1),
    };
    byId("play").onclick = this.keys[" "];
    byId("back").onclick = this.keys.ArrowLeft;
    byId("forward").onclick = this.keys.ArrowRight;
    byId("time").oninput = ({ target }) => this.#stopAt(target.valueAsNumber);
    view.camera.listen({
      grab: () => false,
      hover: (point) => view.showPosition(point),
      click: (point) => view.selectAt(point),
    });
  }

  /** From base64 of gzipped JSON. */
  async load(packed) {
    const { body } = await fetch(`data:;base64,${packed}`);
    const { setting, verdict, tracks } = await new Response(
      body.pipeThrough(new DecompressionStream("gzip")),
    ).json();
    await this.view.open(setting);
    this.view.add(tracks);
    byId("verdict").textContent = verdict;
    byId("time").max = this.view.film.end;
    this.#markBar();
    this.#play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  /** So many seconds have passed on the wall. */
  advance(seconds) {
    const { view } = this;
    const end = view.film.end;
    if (this.#isPlaying)
      view.seek(Math.min(view.time + seconds * Number(byId("speed").value), end));
    if (this.#isPlaying && view.time >= end) this.#play(false);
    const clock = `${view.time.toFixed(1)} / ${end.toFixed(1)} s`;
    if (byId("clock").textContent !== clock)
      byId("clock").textContent = byId("time").ariaValueText = clock;
    if (this.#isPlaying) byId("time").value = view.time;
  }

  #play(isPlaying) {
    if (isPlaying && this.view.time >= this.view.film.end) this.view.seek(0);
    this.#isPlaying = isPlaying;
    byId("play").textContent = isPlaying ? "Pause" : "Play";
    byId("time").value = this.view.time;
  }

  #stopAt(time) {
    this.view.seek(time);
    this.#play(false);
  }

  /** On to a later entry of a track, or back to an earlier one. */
  #step(track, count) {
    const { film, time } = this.view;
    const entries = film.tracks[track];
    const index =
      count > 0 ? indexAt(entries, time) + count : indexAt(entries, time - 1e-4) + 1 + count;
    this.#stopAt(entries[index]?.[0] ?? (count > 0 ? film.end : 0));
  }

  #markBar() {
    const { end, tracks } = this.view.film;
    const buttons = new Map();
    for (const [time, marks] of tracks.marks) {
      const [share, isCollision] = [time / (end || 1), marks.some((mark) => mark.pose)];
      const place = `${Math.round(share * PLACES_ON_BAR)} ${isCollision}`;
      if (buttons.has(place)) continue;
      const title = `${time.toFixed(1)} s: ${marks.map((mark) => mark.text).join("; ")}`;
      const look = {
        className: isCollision ? "collision" : "event",
        style: `left: ${100 * share}%`,
      };
      buttons.set(
        place,
        element("button", byId("marks"), {
          ...look,
          title,
          tabIndex: -1,
          onclick: () => this.#stopAt(time),
        }),
      );
    }
  }
}
