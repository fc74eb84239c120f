// How each kind of part is drawn. A view has an `element`, and a `draw` that brings it up to date.

import { isOpen, statusOf } from "../api.js";
import { asText, fill, h, link, visible } from "../dom.js";
import { GrowingText } from "../text/growing.js";
import { Markdown } from "../text/markdown.js";
import { drawBadge, errorOf, filesOf, tool } from "./call.js";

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
  summary.onclick = () => body.show(part.text ?? ""); // in the frame in which it opens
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
