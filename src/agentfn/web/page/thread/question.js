// What a call asks of the person: an approval, a result, a form, or a line for a cell's `input()`.

import { answering, asText, byId, fill, h, visible } from "../dom.js";
import { hold } from "../steady.js";
import { formOf } from "./form.js";

const typedName = (id) => `agentfn answer ${id}`;

/** The id of the question that a part has open, if it has one. */
export const askedBy = (part) => (part.status === "waiting" ? part.pending.id : part.asks?.id);

/** Forgets what was typed in answer to a question, and gives it. */
export function takeTyped(id) {
  const values = JSON.parse(sessionStorage.getItem(typedName(id))) ?? [];
  sessionStorage.removeItem(typedName(id));
  return values.filter((each) => each && each !== true);
}

/** A half-typed answer outlasts a reload and a visit to another thread. */
function keepTyped(form, id) {
  const controls = [...form.querySelectorAll("input, select")];
  const property = ({ type }) =>
    type === "checkbox" ? "checked" : type === "select-one" ? "selectedIndex" : "value";
  const values = JSON.parse(sessionStorage.getItem(typedName(id)));
  if (values) controls.forEach((control, place) => (control[property(control)] = values[place]));
  form.oninput = () =>
    sessionStorage.setItem(typedName(id), JSON.stringify(controls.map((each) => each[property(each)])));
}

/** A form with one field. `around(input, answer)` gives what it holds, and Enter sends `read(text)`. */
function oneField(part, label, send, read, around) {
  const input = h("input", { placeholder: label, ariaLabel: label, autocomplete: "off" });
  const problem = h("p.problem", { hidden: true, role: "alert" });
  const fields = h("fieldset", { ariaLabel: `${part.name}, with ${asText(part.arguments).slice(0, 200)}` });
  const answer = answering(send, fields, problem);
  function onsubmit(event) {
    event.preventDefault();
    answer(read(input.value));
  }
  const button = (selector, name, value) =>
    h(selector, { type: "button", onclick: () => answer(value) }, name);
  return h("form.question", { onsubmit }, fill(fields, around(input, button)), problem);
}

function formFor(part, send) {
  if (part.status !== "waiting") {
    return oneField(
      part,
      "Your answer to input()",
      send,
      (line) => ({ line }),
      (input, button) => [
        h("p.prompt", {}, visible(part.asks.prompt ?? "")),
        input,
        h("button.primary", {}, "Answer"),
        button("button", "End the input", { line: null }),
      ],
    );
  }
  if (part.pending.form) return formOf(part.pending.form, send);
  if (part.pending.kind !== "approval")
    return oneField(
      part,
      "The tool's result",
      send,
      (result) => ({ result }),
      (input) => [input, h("button", {}, "Send result")],
    );
  return oneField(
    part,
    "Reason to refuse (optional)",
    send,
    (reason) => ({ approved: false, reason }),
    (input, button) => [
      button("button.primary", "Approve", { approved: true }),
      input,
      h("button", {}, "Refuse"),
    ],
  );
}

/**
 * After an answer, the keyboard goes to the next question. What is typed ahead for a cell must not reach the
 * model, so after an `input()` it rests on the call until that asks again or ends.
 */
function moveOn(form, part) {
  const next = [...byId("turns").querySelectorAll(".question")].find(
    (each) => each !== form && each.querySelector("fieldset:enabled"),
  );
  const place = next?.querySelector(".prompt + input") ?? next ?? (part.asks && form.closest(".call"));
  (place || byId("message")).focus({ preventScroll: true });
}

export function question(part, actions) {
  const id = askedBy(part);
  const form = formFor(part, (value) => (moveOn(form, part), actions.answer(id, value)));
  [form.dataset.key, form.tabIndex] = [id, -1];
  form.querySelectorAll("button").forEach(hold);
  keepTyped(form, id);
  // As in a terminal, the next line that is typed answers `input()`, unless a message has been begun.
  const isFree = () => document.activeElement.matches(".call, #message") && !document.activeElement.value;
  if (part.asks) queueMicrotask(() => isFree() && form.querySelector("input").focus({ preventScroll: true }));
  return form;
}
