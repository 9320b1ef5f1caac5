// The entry point. A page with an embedded recording replays it; any other connects to a simulator.

import { Live } from "live.js";
import { Replay } from "replay.js";
import { View, byId } from "view.js";

const NON_REPEATING_KEYS = [" ", "Enter", "f", "r"];

const view = new View();
const packed = byId("recording").textContent;
const source = packed ? new Replay(view) : new Live(view);
const keys = new Map(Object.entries({ ...view.keys, ...source.keys }));

/** Whether the focused control needs this key itself. */
function isForFocusedControl({ key, target }) {
  if (target.closest("dialog, select")) return true;
  return [" ", "Enter"].includes(key) && target.matches("button, [type=checkbox]");
}

addEventListener("keydown", (event) => {
  const action = keys.get(event.key) ?? keys.get(event.key.toLowerCase());
  if (!action || event.ctrlKey || event.metaKey || event.altKey || isForFocusedControl(event))
    return;
  event.preventDefault();
  if (!(event.repeat && NON_REPEATING_KEYS.includes(event.key))) action(event);
});
// After a click on a control the keys should still work, and not press that control again.
addEventListener("click", ({ target, detail }) => {
  if (detail && target.matches("button:not(#help), [type=checkbox]"))
    byId("scene").focus({ preventScroll: true });
});
byId("keys").onclose = () => byId("scene").focus({ preventScroll: true });
for (const list of document.querySelectorAll("select")) {
  list.onpointerdown = () =>
    list.addEventListener("change", () => byId("scene").focus({ preventScroll: true }), {
      once: true,
    });
}

if (packed) await source.load(packed);
else source.connection.listen();

let before;
requestAnimationFrame(function onFrame(now) {
  // A tab in the background gets no frames, and should not skip ahead for that.
  source.advance(Math.min((now - (before ?? now)) / 1000, 0.25));
  before = now;
  view.draw();
  requestAnimationFrame(onFrame);
});
