// How each kind of part is drawn. A view has an `element`, and a `draw` that brings it up to date.

import { isOpen, statusOf } from "../api.js";
import { answering, asText, fileItem, fill, h, link, longText, seconds, visible } from "../dom.js";
import { GrowingText } from "../text/growing.js";
import { Markdown } from "../text/markdown.js";
import { formOf } from "./form.js";

const STATUS = {
  writing: "writing",
  running: "running",
  asking: "approval asked",
  waiting: "waiting for you",
  paused: "paused",
  done: "done",
  failed: "failed",
  refused: "refused",
  stopped: "stopped",
};

const errorOf = (part) => part.details?.error ?? part.error;
const filesOf = (part) =>
  part.files?.length &&
  h(
    "ul.files",
    {},
    part.files.map((file) => fileItem(file)),
  );

function drawBadge(badge, part) {
  const { began, ended } = part.details ?? {};
  const status = statusOf(part);
  badge.dataset.status = status;
  badge.textContent = STATUS[status] + (ended && status === "done" ? ` in ${seconds(ended - began)}` : "");
}

function user(part, actions) {
  const element = h("div.user");
  const edit = actions.canEdit(part) && h("button.quiet", { onclick: () => actions.edit(part) }, "Edit");
  const draw = () =>
    fill(element, edit, h("div.bubble", {}, filesOf(part), part.text && h("p", {}, part.text)));
  return { element, draw };
}

function drawSources(sources, part) {
  const source = ({ url, title, text: quote }) =>
    h("li", { title: quote ?? "" }, link(url, title || url || quote || "A document"));
  const distinct = new Map((part.citations ?? []).map((each) => [each.url ?? each.title, each]));
  fill(sources, [...distinct.values()].map(source));
}

function text(part) {
  const markdown = new Markdown();
  const sources = h("ol.citations", { ariaLabel: "Sources" });
  return {
    element: h("div.reply", {}, markdown.element, sources),
    draw() {
      markdown.show(part.text ?? "", !isOpen(part));
      drawSources(sources, part);
    },
  };
}

function value(part) {
  const [badge, data, sources] = [h("span.badge"), h("pre"), h("ol.citations", { ariaLabel: "Sources" })];
  return {
    element: h("div.reply", {}, h("figure.value", {}, h("figcaption", {}, "Value", badge), data), sources),
    draw() {
      badge.dataset.status = statusOf(part);
      badge.textContent = isOpen(part) ? "not validated yet" : "validated";
      data.textContent = visible(asText(part.value));
      drawSources(sources, part);
    },
  };
}

function reasoning(part) {
  const [summary, body] = [h("summary"), new GrowingText("div.plain")];
  const element = h("details.reasoning", { ontoggle: draw }, summary, body.element);
  function draw() {
    summary.textContent = isOpen(part) ? "Reasoning…" : "Reasoning";
    if (element.open) body.show(part.text ?? "");
  }
  return { element, draw };
}

function note(part) {
  const element = h("p.note");
  return { element, draw: () => fill(element, part.text, errorOf(part) && h("code", {}, errorOf(part))) };
}

function question(part, actions) {
  const send = (value) => actions.answer(part.pending.id, value);
  if (part.pending.form) return formOf(part.pending.form, send);
  const isApproval = part.pending.kind === "approval";
  const label = isApproval ? "Reason to refuse (optional)" : "The tool's result";
  const [input, problem] = [
    h("input", { placeholder: label, ariaLabel: label }),
    h("p.problem", { hidden: true }),
  ];
  const fields = h("fieldset", { ariaLabel: `${part.name}, with ${asText(part.arguments).slice(0, 200)}` });
  const answer = answering(send, fields, problem);
  function onsubmit(event) {
    event.preventDefault();
    answer(isApproval ? { approved: false, reason: input.value } : { result: input.value });
  }
  const approve = h(
    "button.primary",
    { type: "button", onclick: () => answer({ approved: true }) },
    "Approve",
  );
  fill(fields, isApproval && approve, input, h("button", {}, isApproval ? "Refuse" : "Send result"));
  return h("form.question", { onsubmit }, fields, problem);
}

const LINE_KINDS = { "+": "added", "-": "removed", "@": "place" };
const STEPS = { pending: ["○", "To do"], in_progress: ["◐", "In progress"], done: ["●", "Done"] };

/** A call's plan or its diff, if it has one. */
function drawingOf({ plan, diff }) {
  const step = ({ text, status }) =>
    h(`li.${status}`, {}, h("span", { role: "img", ariaLabel: STEPS[status][1] }, STEPS[status][0]), text);
  if (plan) return h("ol.plan", { ariaLabel: "Plan" }, plan.map(step));
  const line = (text) => h(`div.${LINE_KINDS[text[0]] ?? "same"}`, {}, visible(text));
  const [, path, ...lines] = (diff ?? "").split("\n");
  return diff && h("div.diff", { tabIndex: 0 }, h("div.path", {}, visible(path.slice(4))), lines.map(line));
}

/** A command's result repeats the output that the card has shown as it came. */
const withoutOutput = (result, output) =>
  output?.trim() ? result.replace(`\n\noutput:\n${output.trimEnd()}`, "") : result;

function tool(part, actions) {
  const [badge, gist, given] = [h("span.badge"), h("span.gist"), h("dl.arguments")];
  const [outcome, asked, panes, files] = [h("div.outcome"), h("div"), h("div.panes"), h("div")];
  const [output, drafts] = [new GrowingText("div.output"), new Map()];
  const summary = h("summary", {}, h("code", {}, part.name), gist, badge);
  const above = h("div", {}, given);
  const card = h("details.card.tool", {}, summary, above, output.element, outcome, asked);
  let drawn;
  let isUsers = false; // once the user has opened or closed it, it stays so
  summary.onclick = () => (isUsers = true);

  function drawStatus(status) {
    drawBadge(badge, part);
    card.dataset.status = status;
    const drawing = drawingOf(part);
    if (!isUsers || status === "waiting") card.open = status !== "done" || Boolean(part.text || drawing);
    if (drawing) fill(above, drawing, part.diff && h("details.raw", {}, h("summary", {}, "Arguments"), given));
    if (part.arguments) {
      const rows = Object.entries(part.arguments).map(([name, value]) => [visible(name), asText(value)]);
      fill(given, ...rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, longText(value))]));
      const brief = (value) => visible(value.slice(0, 80)).replace(/\s+/g, " ");
      const result = status === "done" && part.result != null ? ` → ${brief(asText(part.result))}` : "";
      gist.textContent = rows.map(([, value]) => brief(value)).join(", ") + result;
    }
    const shown =
      status === "done" ? part.result : !isOpen(part) && (errorOf(part) || "The call was not run.");
    const hasOutcome = status === "done" ? shown != null && !drawing : shown;
    fill(outcome, hasOutcome && longText(withoutOutput(asText(shown), part.text)));
    fill(asked, status === "waiting" && question(part, actions));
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
    if (output.length < (part.text?.length ?? 0)) {
      output.show(part.text, visible);
      output.element.scrollTop = output.element.scrollHeight;
    }
    const state = [statusOf(part), part.pending?.id, part.files?.length, part.diff, part.plan?.length].join();
    if (state !== drawn) drawStatus(statusOf(part));
    drawn = state;
  }
  return { element: h("div.call", {}, card, files, panes), panes, draw };
}

function agent(part) {
  const [badge, problem, children] = [h("span.badge"), h("p.problem"), h("div.parts")];
  const name = h("strong", {}, part.is_fork ? `Fork of ${part.name}` : part.name);
  const summary = h("summary", {}, name, h("span.gist", { title: part.text ?? "" }, part.text), badge);
  return {
    element: h("details.card.pane", { open: true }, summary, children, problem),
    children,
    draw() {
      drawBadge(badge, part);
      Object.assign(problem, { hidden: !errorOf(part), textContent: errorOf(part) ?? "" });
    },
  };
}

/** A model call has none: only the inspector shows it. */
export const VIEWS = { user, text, value, reasoning, note, tool, agent };
