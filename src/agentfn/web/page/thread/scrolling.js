// The conversation stays at its end while it grows, unless the reader has scrolled away.

import { byId } from "../dom.js";

const NEAR_END = 40;

const scroller = byId("scroller");
let [staysAtEnd, lastTop] = [true, 0];

export function scrollToEnd() {
  stay(true);
  scroller.scrollTop = scroller.scrollHeight;
}

/** Puts an element this far below the top of the window, or else at the top of the conversation. */
export function scrollTo(element, top = scroller.getBoundingClientRect().top) {
  scroller.scrollTop += element.getBoundingClientRect().top - top;
  lastTop = scroller.scrollTop;
  stay(isAtEnd());
}

const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;

function stay(stays) {
  staysAtEnd = byId("to-end").hidden = stays;
}

scroller.onscroll = () => {
  if (isAtEnd() || scroller.scrollTop < lastTop) stay(isAtEnd());
  lastTop = scroller.scrollTop;
};
const growth = new ResizeObserver(() => (staysAtEnd || isAtEnd()) && scrollToEnd());
for (const element of [byId("turns"), scroller]) growth.observe(element);
byId("to-end").onclick = scrollToEnd;
