// An MCP server's form, or its link to a page of its own. The server checks the answer in full.

import { answering, h, link, randomId, visible } from "../dom.js";

const INPUT_TYPES = { email: "email", uri: "url", date: "date", "date-time": "datetime-local" };

function choicesOf(field) {
  const { oneOf, anyOf, enum: values, enumNames } = field.items ?? field;
  const titled = (oneOf ?? anyOf)?.map((each) => [each.const, each.title ?? `${each.const}`]);
  return titled ?? values?.map((value, n) => [value, enumNames?.[n] ?? `${value}`]);
}

/** A time as `datetime-local` takes it: on the person's own clock, without a zone. */
function localTime(text) {
  const time = new Date(text);
  if (Number.isNaN(+time)) return "";
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** A field's control, and a function that gives its value, or undefined if it is left empty. */
function controlOf(field, required) {
  const choices =
    field.type === "boolean"
      ? [
          [true, "Yes"],
          [false, "No"],
        ]
      : choicesOf(field);
  const hasDefault = field.default !== undefined;
  if (field.type === "array") {
    const isChosen = (value) => field.default?.includes?.(value);
    const boxes = choices.map(([value]) => h("input", { type: "checkbox", checked: isChosen(value) }));
    const rows = boxes.map((box, n) => h("label.choice", {}, box, visible(choices[n][1])));
    const chosen = () => choices.filter((_, n) => boxes[n].checked).map(([value]) => value);
    const read = () => (required || hasDefault || chosen().length ? chosen() : undefined);
    return [h("div", { role: "group" }, rows), read];
  }
  if (choices) {
    const option = ([value, label], n) =>
      h("option", { value: n, selected: value === field.default }, visible(label));
    const select = h("select", { required }, !hasDefault && h("option", { value: "" }), choices.map(option));
    return [select, () => choices[select.value]?.[0]];
  }
  const isNumber = field.type === "number" || field.type === "integer";
  const isTime = field.format === "date-time";
  const input = h("input", {
    type: isNumber ? "number" : (INPUT_TYPES[field.format] ?? "text"),
    step: field.type === "integer" || isTime ? "1" : "any",
    min: field.minimum ?? "",
    max: field.maximum ?? "",
    value: isTime && hasDefault ? localTime(field.default) : (field.default ?? ""),
    // An empty field would get its default back, and only plain text has an empty value to send instead.
    required: required || (hasDefault && (isNumber || field.format in INPUT_TYPES)),
  });
  function read() {
    if (!input.value) return hasDefault ? "" : undefined;
    return isNumber ? input.valueAsNumber : isTime ? new Date(input.value).toISOString() : input.value;
  }
  return [input, read];
}

function addressOf(url) {
  const { hostname } = new URL(url);
  const mayImitate = hostname.includes("xn--") && " That name has special letters, and may imitate another.";
  return [
    h("p", {}, "It wants you to visit ", h("strong", {}, hostname), ".", mayImitate),
    h("p.address", {}, link(url, visible(url))),
  ];
}

export function formOf({ server, message, schema, url }, send) {
  const readers = [];
  const rows = Object.entries(schema?.properties ?? {}).map(([name, field]) => {
    const required = Boolean(schema.required?.includes(name));
    const [control, read] = controlOf(field, required);
    const optional = !required && h("small", {}, " (optional)");
    const label = h("label", { id: randomId() }, visible(field.title ?? name), optional);
    label.htmlFor = control.id = randomId();
    control.setAttribute("aria-labelledby", label.id);
    readers.push([name, read]);
    const about = field.description && h("small", {}, visible(field.description));
    return h("div.field", {}, label, control, about);
  });
  const problem = h("p.problem", { hidden: true, role: "alert" });
  const fields = h(
    "fieldset",
    { ariaLabel: `A request from ${server}` },
    h("p", {}, h("small", {}, "The MCP server ", h("strong", {}, visible(server)), " asks:")),
    h("p", {}, visible(message)),
    url ? (URL.canParse(url) ? addressOf(url) : h("p.address", {}, visible(url))) : rows,
    h(
      "div.buttons",
      {},
      h("button.primary", {}, url ? "I have been there" : rows.length ? "Send" : "Agree"),
      h("button", { type: "button", onclick: () => answer(false) }, "Decline"),
    ),
  );
  const answer = answering(send, fields, problem);
  function onsubmit(event) {
    event.preventDefault();
    answer(Object.fromEntries(readers.map(([name, read]) => [name, read()])));
  }
  return h("form.question.form", { onsubmit }, fields, problem);
}
