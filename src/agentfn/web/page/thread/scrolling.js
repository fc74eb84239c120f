// The conversation stays at its end while it grows, unless the reader is looking at something else.

import { byId } from "../dom.js";

const NEAR_END = 40;

const [scroller, turns] = [byId("scroller"), byId("turns")];
let [staysAtEnd, lastTop] = [true, 0];

const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;

function stay(stays) {
  staysAtEnd = byId("to-end").hidden = stays;
}

function follow() {
  stay(true);
  scroller.scrollTop = scroller.scrollHeight;
}

export function scrollToEnd() {
  turns.style.minHeight = "";
  follow();
}

/** Leaves room for what is in view to stay there, even if all that is below it goes. */
export function keepRoom() {
  turns.style.minHeight = `${scroller.scrollTop + scroller.clientHeight}px`;
  staysAtEnd = false;
}

/** Puts an element this far below the top of the window, or else at the top of the conversation. */
export function scrollTo(element, top = scroller.getBoundingClientRect().top) {
  scroller.scrollTop += element.getBoundingClientRect().top - top;
  lastTop = scroller.scrollTop;
  stay(isAtEnd());
}

scroller.onscroll = () => {
  if (isAtEnd() || scroller.scrollTop < lastTop) stay(isAtEnd());
  lastTop = scroller.scrollTop;
};
// What the reader unfolds is read from its top.
turns.addEventListener("click", ({ target }) => target.closest("summary, .link") && (staysAtEnd = false));
const hasRoom = () => turns.offsetHeight <= Math.ceil(parseFloat(turns.style.minHeight));
const growth = new ResizeObserver(() => (staysAtEnd && !hasRoom() ? follow() : stay(isAtEnd())));
for (const element of [turns, scroller]) growth.observe(element);
byId("to-end").onclick = scrollToEnd;
