// Nothing acts because it has moved under the pointer. Such a control takes no click for a moment.

import { nameOf } from "./dom.js";

const MOMENT_MS = 500;
const SAME_PLACE = 10; // pixels

const controlOf = ({ target }) => target.closest?.("a, button, summary") ?? null;

/** A control that is drawn again keeps its name. Two of one label differ in the `data-key` around them. */
const fullNameOf = (control) => control && `${control.closest("[data-key]")?.dataset.key} ${nameOf(control)}`;

const sightOf = (event) => {
  const control = controlOf(event);
  return { control, name: fullNameOf(control), x: event.clientX, y: event.clientY, time: event.timeStamp };
};
const isOther = (now, before) => now.control && now.control !== before.control && now.name !== before.name;
const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);

/** For a control that has just appeared. A finger gives no warning that it is about to land there. */
export function hold(control) {
  control.ariaDisabled = "true";
  setTimeout(() => (control.ariaDisabled = null), MOMENT_MS);
  return control;
}

let [pointed, clicked, wheeled] = [{}, {}, -Infinity];

addEventListener("pointermove", (event) => (pointed = sightOf(event)));
addEventListener("wheel", (event) => (wheeled = event.timeStamp), { passive: true });
addEventListener("pointerover", (event) => {
  const now = sightOf(event);
  if (distance(now, pointed) !== 0) return; // the pointer has moved, and not the page
  if (isOther(now, pointed) && now.time - wheeled > MOMENT_MS) hold(now.control);
  pointed = now;
});
addEventListener(
  "click",
  (event) => {
    if (!event.detail) return; // from the keyboard
    const now = sightOf(event);
    const isSecond =
      event.detail === 2 || (now.time - clicked.time < MOMENT_MS && distance(now, clicked) < SAME_PLACE);
    if (now.control?.ariaDisabled || (isSecond && isOther(now, clicked))) {
      event.preventDefault();
      event.stopPropagation();
    } else clicked = now;
  },
  { capture: true },
);
