// Plays the recording that is embedded in the page.

import { element } from "charts.js";
import { indexAt } from "timeline.js";
import { byId } from "view.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 16, 64, 256];
const BAR_SLOTS = 300; // events that are nearer share a button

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
      "[": () => this.#step("events", -1),
      "]": () => this.#step("events", 1),
      Home: () => this.#stopAt(0),
      End: () => this.#stopAt(view.timeline.end),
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

  /** Load a recording from base64 of gzipped JSON. */
  async load(packed) {
    const { body } = await fetch(`data:;base64,${packed}`);
    const { scene, note, verdict, tracks } = await new Response(
      body.pipeThrough(new DecompressionStream("gzip")),
    ).json();
    await this.view.open(scene);
    this.view.add(tracks);
    byId("verdict").textContent = note;
    byId("time").max = this.view.timeline.end;
    this.#addEventButtons();
    if (verdict) this.#showVerdict(verdict);
    if (verdict && !verdict.passed) this.#showFinding(verdict.findings[0]);
    else this.#play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  /** List the findings and warnings, and mark each failure on the time bar. */
  #showVerdict({ passed, findings, warnings }) {
    const result = passed ? "passed" : "failed";
    Object.assign(byId("result"), { textContent: result, className: result, hidden: false });
    document.title = `${result}: ${document.title}`;
    this.view.findings = findings;
    const addLine = (finding) => {
      const look = {
        className: finding.met ? "" : "unmet",
        onclick: () => this.#showFinding(finding),
      };
      element("button", element("li", byId("findings")), { ...look, textContent: finding.text });
      const style = `left: ${100 * Math.min(finding.time / (this.view.timeline.end || 1), 1)}%`;
      if (!finding.met)
        element("button", byId("events"), { ...look, style, title: finding.text, tabIndex: -1 });
    };
    findings.filter(({ met }) => !met).forEach(addLine);
    for (const text of warnings)
      element("li", byId("findings"), { textContent: `warning: ${text}` });
    findings.filter(({ met }) => met).forEach(addLine);
  }

  /** Stop at the first frame that has this finding, with its robot selected. */
  #showFinding({ time, robot }) {
    const { end, tracks } = this.view.timeline;
    if (robot) this.view.select(robot);
    this.#stopAt(tracks.poses[indexAt(tracks.poses, time - 1e-3) + 1]?.[0] ?? end);
  }

  /** Advance by this much wall time. */
  advance(seconds) {
    const { view } = this;
    const end = view.timeline.end;
    if (this.#isPlaying)
      view.seek(Math.min(view.time + seconds * Number(byId("speed").value), end));
    if (this.#isPlaying && view.time >= end) this.#play(false);
    const clock = `${view.time.toFixed(1)} / ${end.toFixed(1)} s`;
    if (byId("clock").textContent !== clock)
      byId("clock").textContent = byId("time").ariaValueText = clock;
    if (this.#isPlaying) byId("time").value = view.time;
  }

  #play(isPlaying) {
    if (isPlaying && this.view.time >= this.view.timeline.end) this.view.seek(0);
    this.#isPlaying = isPlaying;
    byId("play").textContent = isPlaying ? "Pause" : "Play";
    byId("time").value = this.view.time;
  }

  #stopAt(time) {
    this.view.seek(time);
    this.#play(false);
  }

  /** Seek forward or back by `count` entries of a track. */
  #step(track, count) {
    const { timeline, time } = this.view;
    const entries = timeline.tracks[track];
    const index =
      count > 0 ? indexAt(entries, time) + count : indexAt(entries, time - 1e-4) + 1 + count;
    this.#stopAt(entries[index]?.[0] ?? (count > 0 ? timeline.end : 0));
  }

  #addEventButtons() {
    const { end, tracks } = this.view.timeline;
    const buttons = new Map();
    for (const [time, events] of tracks.events) {
      const [share, isCollision] = [time / (end || 1), events.some((event) => event.pose)];
      const place = `${Math.round(share * BAR_SLOTS)} ${isCollision}`;
      if (buttons.has(place)) continue;
      const title = `${time.toFixed(1)} s: ${events.map((event) => event.text).join("; ")}`;
      const appearance = {
        className: isCollision ? "collision" : "event",
        style: `left: ${100 * share}%`,
      };
      buttons.set(
        place,
        element("button", byId("events"), {
          ...appearance,
          title,
          tabIndex: -1,
          onclick: () => this.#stopAt(time),
        }),
      );
    }
  }
}
