// What a coding agent's call shows in place of its arguments: a plan, or a diff.

import { count, h, visible } from "../dom.js";

const STEPS = { pending: ["○", "To do"], in_progress: ["◐", "In progress"], done: ["●", "Done"] };
const LINE_KINDS = { "+": "added", "-": "removed", "@": "place", " ": "same" };

export function planList(plan) {
  const step = ({ text, status }) =>
    h(`li.${status}`, {}, h("span", { role: "img", ariaLabel: STEPS[status][1] }, STEPS[status][0]), text);
  return h("ol.plan", { ariaLabel: "Plan" }, plan.map(step));
}

export function progressOf(plan) {
  const done = plan.filter(({ status }) => status === "done").length;
  const current = plan.find(({ status }) => status === "in_progress");
  return `${done} of ${plan.length} done${current ? ` · ${current.text}` : ""}`;
}

function drawnDiff(diff) {
  const [, header = "", ...lines] = diff.replace(/\n$/, "").split("\n");
  let [before, after] = [0, 0];
  const rows = lines.map((text) => {
    const row = h(`div.${LINE_KINDS[text[0]] ?? "place"}`, {}, h("span", {}, visible(text)));
    const place = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (place) [before, after] = [Number(place[1]), Number(place[2])];
    if ("- ".includes(text[0])) row.dataset.line = before++;
    if ("+ ".includes(text[0])) row.dataset.line = after++;
    return row;
  });
  const [added, removed] = ["+", "-"].map((sign) => count(lines.filter((text) => text[0] === sign).length));
  const gist = `${visible(header.slice(4))}  +${added} −${removed}`;
  const element = h("div.diff", { tabIndex: 0 }, h("div.path", {}, gist));
  for (const row of rows) element.append(row);
  return { element, gist };
}

/** `{element, gist}`, if the call has a plan or a diff. */
export const drawingOf = ({ plan, diff }) =>
  plan ? { element: planList(plan), gist: progressOf(plan) } : diff && drawnDiff(diff);
