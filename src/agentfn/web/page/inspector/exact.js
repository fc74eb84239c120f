// The exact request and result of one row, from its run's events.

import { isOpen, request } from "../api.js";
import { asText, copyButton, fileItem, fill, h, longText, showProblem } from "../dom.js";
import { labelOf } from "./labels.js";

const RETRY_MS = 2000;
const PRUNED =
  "The request and the result are no longer stored. A turn's events are pruned some time after its end, " +
  "by default after a day. Its timeline stays.";
const BARE_IMAGES = { iVBORw0KGgo: "image/png", "/9j/": "image/jpeg", R0lGOD: "image/gif" };

/** The file that a string in some JSON data holds, if any. */
function fileIn(holder, key, text) {
  const [, type] = /^data:([\w.+-]+\/[\w.+-]+)[^,]{0,100};base64,/.exec(text.slice(0, 300)) ?? [];
  if (type) return { media_type: type, url: text, name: holder.filename };
  if (!/^[\w+/=]{64}/.test(text)) return null;
  const image = Object.entries(BARE_IMAGES).find(([start]) => text.startsWith(start))?.[1];
  const bare = image ?? (key === "data" && holder.format && `audio/${holder.format}`);
  return bare && { media_type: bare, url: `data:${bare};base64,${text}` };
}

/** Data as text that has a label in the place of each file, and those files. */
function withoutFiles(data) {
  const files = [];
  function labelled(key, value) {
    const file = typeof value === "string" && fileIn(this, key, value);
    return file ? `[file ${files.push(file)}: ${file.name ?? file.media_type}]` : value;
  }
  const text =
    typeof data === "string" ? labelled.call({}, "", data) : JSON.stringify(data ?? null, labelled, 2);
  return { text, files };
}

const drawn = ({ text, files }) => [
  longText(text),
  files.length > 0 && h("ul.files", {}, ...files.map((file) => fileItem(file))),
];

function fold(summary, content, open) {
  const folded = h("details", { open }, h("summary", {}, summary));
  folded.ontoggle = () => folded.children.length < 2 && fill(folded, folded.firstChild, content());
  return folded;
}

function message({ role, content, tool_calls: calls }, isLast) {
  const pieces = Array.isArray(content) ? content : [content];
  const others = pieces.filter((piece) => piece && typeof piece !== "string" && piece.type !== "text");
  const { text: rest, files } = withoutFiles(others);
  const words = pieces.map((piece) => (typeof piece === "string" ? piece : piece?.text));
  const called = (calls ?? []).map(({ function: call }) => `${call.name}(${call.arguments})`);
  const text = [...words, others.length > files.length && rest, ...called].filter(Boolean).join("\n");
  const gist = text.slice(0, 100) || files.map((file) => file.name ?? file.media_type).join(", ");
  return fold(`${role}: ${gist}`, () => drawn({ text, files }).slice(text || !files.length ? 0 : 1), isLast);
}

function section(title, data, messages) {
  const heading = h(
    "h3",
    {},
    title,
    copyButton(() => asText(data)),
  );
  if (!messages) return h("section", {}, heading, drawn(withoutFiles(data)));
  return h(
    "section",
    {},
    heading,
    messages.map((each, place) => message(each, place === messages.length - 1)),
    fold(`The whole ${title.toLowerCase()}, as JSON`, () => drawn(withoutFiles(data)), false),
  );
}

function requestOf({ kind }, event) {
  if (kind === "agent") return section("Request", event.initial_messages, event.initial_messages);
  if (kind !== "step") return section("Request", event.arguments ?? event.data);
  const { model_name: model, messages, tools, llm_kwargs: fields } = event;
  return section("Request", { model, messages, tools, ...fields }, messages);
}

function resultOf({ kind }, event) {
  if (kind === "agent") return section("Result", event.extra.error ?? event.final_response);
  if (event.response) return section("Result", event.response, [event.response.choices[0].message]);
  if (!("result" in event)) return section("Result", event.error ?? event.data);
  const result = section("Result", event.files?.length ? event.text : event.result);
  result.append(...drawn(withoutFiles(event.files ?? [])).slice(1).filter(Boolean));
  return result;
}

export class Exact {
  constructor(element) {
    this.element = element;
  }

  clear() {
    this.shown = null;
    fill(this.element);
  }

  /** Call it again at any time. It loads only what has changed. */
  async show(agent, part) {
    const { first_event: first, last_event: last } = part.details;
    const state = JSON.stringify([part.id, last, isOpen(part)]);
    if (this.shown?.state === state) return;
    const shown = (this.shown = { state, asked: this.shown?.asked });
    if (part.kind === "wait") return void fill(this.element, h("p.muted", {}, labelOf(part).meaning));
    const event = (place) => place && request([agent, "runs", place[0], "events", place[1]]);
    let result;
    try {
      const [began, ended] = await Promise.all([!shown.asked && event(first), event(last)]);
      shown.asked ??= requestOf(part, began);
      const without = isOpen(part) ? "It has no result yet." : "It was stopped without a result.";
      result = ended ? resultOf(part, ended) : h("p.muted", {}, without);
    } catch (error) {
      result = error.status === 410 ? h("p.muted", {}, PRUNED) : h("p.problem");
      if (error.status !== 410) showProblem(result, error);
      if (error.isPassing) setTimeout(() => (shown.state = null), RETRY_MS);
    }
    if (this.shown !== shown) return;
    // The request stays in place, with its open folds and the focus.
    if (shown.asked?.isConnected) this.element.lastChild.replaceWith(result);
    else fill(this.element, shown.asked, result);
  }
}
