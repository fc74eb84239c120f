// A tool call's card, with the calls and the agents that it has started under it.

import { isOpen, statusOf } from "../api.js";
import { asText, byId, count, fileItem, fill, h, longText, seconds, visible } from "../dom.js";
import { GrowingText } from "../text/growing.js";
import { Terminal } from "../text/terminal.js";
import { drawingOf } from "./drawings.js";
import { askedBy, question } from "./question.js";

const STATUS = { asking: "needs approval", waiting: "waiting for you", deferred: "sent for approval" };
const HOLDS = {
  agent: "paused",
  approval: "needs approval",
  external: "needs a result",
  form: "needs an answer",
  hook: "in a hook",
  queue: "queued",
};
const MOST_CALLS_SHOWN = 6;
const LAST_LINES = 10;
const NOT_STREAMED = "[... further output is not streamed ...]";
// The parts of a cell's or a command's result. A cell's value or its traceback follows its output.
const OUTPUT = /(?:^|\n\n)(?:stdout|stderr|output):\n/;
const AFTER_OUTPUT = ["\n\nvalue:\n", "\n\nTraceback (most recent call last):\n"];

export const errorOf = (part) => part.details?.error ?? part.error;

export const filesOf = ({ files }) =>
  files?.length &&
  h(
    "ul.files",
    {},
    files.map((file) => fileItem(file)),
  );

/** What keeps a running part from its work, in words. Its `holds` are its open waits and paused agents. */
export function hindranceOf(part) {
  const [hold] = part.holds ?? [];
  if (hold) return HOLDS[hold.kind === "wait" ? hold.name : "agent"] ?? "waiting";
  return part.is_external && HOLDS.external; // it starts only to wait
}

export function drawBadge(badge, part) {
  const status = part.asks ? "waiting" : part.details?.is_deferred ? "deferred" : statusOf(part);
  const hindrance = status === "running" && part.kind === "tool" && hindranceOf(part);
  const time =
    status === "done" && part.details?.seconds != null ? ` in ${seconds(part.details.seconds)}` : "";
  badge.dataset.status = status;
  badge.textContent = hindrance || (STATUS[status] ?? status) + time;
}

/** What a result says besides the output that the card has shown as it came. */
function besidesOutput(result, output) {
  const start = output && OUTPUT.exec(result);
  if (!start || !output.includes(result.slice(start.index + start[0].length).match(/^.{0,20}/)[0]))
    return result;
  const ends = AFTER_OUTPUT.map((mark) => result.indexOf(mark, start.index)).filter((place) => place >= 0);
  const end = ends.find((place) => !output.includes(result.slice(place + 2, place + 200))) ?? result.length;
  const lines = output.includes(NOT_STREAMED) ? result.slice(start.index, end).split("\n") : [];
  const last = lines.length
    ? `\n\nThe output ends with:\n${lines.slice(-LAST_LINES).join("\n").slice(-4000)}`
    : "";
  return (result.slice(0, start.index) + last + result.slice(end)).trim();
}

const printed = (text) =>
  /[\r\x1b]/.test(text) ? new Terminal("div.printed").show(text).element : longText(text);

/** A fold that is filled when it is first opened. */
function folded(title, content) {
  const fold = h("details.raw", {}, h("summary", {}, title));
  fold.firstChild.addEventListener("click", () => fold.append(content()), { once: true });
  return fold;
}

/** Opens and closes a fold as its state suggests, until the person does so. A question always opens it. */
function suggesting(fold) {
  let isUsers = false;
  fold.firstChild.onclick = () => (isUsers = true);
  return (opens, asks) => (!isUsers || asks) && (fold.open = Boolean(opens || asks));
}

function innerCalls() {
  const [summary, list, parts] = [h("summary"), h("div.parts"), new Set()];
  const element = h("details.inner", { hidden: true }, summary, list);
  const suggest = suggesting(element);
  function draw() {
    const calls = [...parts];
    const others = Object.entries(Object.groupBy(calls, statusOf)).filter(([status]) => status !== "done");
    const counts = others.map(([status, each]) => `, ${count(each.length)} ${STATUS[status] ?? status}`);
    const all = `${count(calls.length)} tool call${calls.length > 1 ? "s" : ""}`;
    summary.textContent = `${all} from this cell${counts.join("")}`;
    element.hidden = false;
    suggest(
      calls.length <= MOST_CALLS_SHOWN,
      calls.some((each) => askedBy(each) || each.status === "paused"),
    );
  }
  return { element, list, parts, draw };
}

export function tool(part, actions) {
  const [badge, gist, given] = [h("span.badge"), h("span.gist"), h("dl.arguments")];
  const [outcome, asked, panes, files] = [h("div.outcome"), h("div"), h("div.panes"), h("div")];
  const [above, drafts] = [h("div", {}, given), new Map()];
  const card = h(
    "details.card.tool",
    {},
    h("summary", {}, h("code", {}, part.name), gist, badge),
    above,
    outcome,
    asked,
  );
  const element = h("div.call", {}, card, files, panes);
  const suggest = suggesting(card);
  let output, inner, drawing;
  const drawn = {};
  const hasChanged = (name, value) => drawn[name] !== value && ((drawn[name] = value), true);

  function drawArguments() {
    const rows = Object.entries(part.arguments ?? {}).map(([name, value]) => [visible(name), asText(value)]);
    if (part.arguments)
      fill(given, ...rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, longText(value))]));
    drawing = drawingOf(part);
    if (drawing) fill(above, drawing.element, part.diff && folded("Arguments", () => given));
  }

  function drawOutcome(status) {
    const ending =
      status === "done" ? part.result : !isOpen(part) && (errorOf(part) || "The call was not run.");
    const whole = isOpen(part) || ending == null || (drawing && status === "done") ? "" : asText(ending);
    const rest = besidesOutput(whole, part.text);
    fill(
      outcome,
      rest && printed(rest),
      rest !== whole && folded("The result, as the model got it", () => longText(whole)),
    );
    const brief = (text) => visible(text.slice(0, 80)).replace(/\s+/g, " ");
    const values = Object.values(part.arguments ?? {}).map((value) => brief(asText(value)));
    gist.textContent = drawing
      ? drawing.gist
      : values.filter(Boolean).join(", ") + (status === "done" && rest ? ` → ${brief(rest)}` : "");
    fill(files, filesOf(part));
  }

  function draw() {
    for (const [name, value] of Object.entries(part.arguments ? {} : (part.draft ?? {}))) {
      if (!drafts.has(name)) {
        drafts.set(name, new GrowingText("div.draft"));
        given.append(h("dt", {}, visible(name)), h("dd", {}, drafts.get(name).element));
      }
      drafts.get(name).show(value, visible);
    }
    if (part.text && !output) outcome.before((output = new Terminal("div.output")).element);
    output?.show(part.text);
    const [status, id] = [statusOf(part), askedBy(part)];
    const changes = [hasChanged("arguments", part.arguments), hasChanged("drawing", part.diff ?? part.plan)];
    if (changes.includes(true)) drawArguments();
    if (document.activeElement === element && !isOpen(part)) byId("message").focus();
    if (hasChanged("question", id)) {
      if (id) element.tabIndex = -1; // the keyboard rests there when a question goes
      if (asked.contains(document.activeElement)) element.focus({ preventScroll: true });
      fill(asked, id && question(part, actions));
    }
    if (hasChanged("state", [status, id].join()) || changes.includes(true)) {
      card.dataset.status = id ? "waiting" : status;
      drawOutcome(status);
      suggest(status !== "done" || part.text || drawing, id);
    }
    drawBadge(badge, part);
  }

  return {
    element,
    panes,
    draw,
    /** For a cell: the view of its calls. */
    get inner() {
      if (!inner) card.after((inner = innerCalls()).element);
      return inner;
    },
  };
}
