// Building elements. Children that are strings become text nodes, so they are never read as markup.

const LONGEST_SHOWN = 20_000;

export const byId = (id) => document.getElementById(id);

/** `h("button.quiet", {onclick}, "Stop")`. Children that are false, null or empty are left out. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const nameOf = (control) => control.hash || control.ariaLabel || control.textContent;

/** `fill`, for an element in which the keyboard may be. It stays on the control of the same name. */
export function refill(element, ...children) {
  const focused = element.contains(document.activeElement) && nameOf(document.activeElement);
  fill(element, ...children);
  const same = [...element.querySelectorAll("a, button")].find((control) => nameOf(control) === focused);
  if (focused) (same ?? byId("message")).focus({ preventScroll: true });
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  return element;
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2));

/** Spells out the characters that are invisible or reorder text, so that a person sees what they approve. */
export const visible = (text) =>
  text.replace(
    /(?![\t\n\r])[\p{Cc}\p{Cf}]/gu,
    (character) => `\\u{${character.codePointAt(0).toString(16)}}`,
  );

export function longText(text) {
  const shown = h("pre", { tabIndex: 0 }, visible(text.slice(0, LONGEST_SHOWN)));
  const onclick = () => fill(shown, visible(text));
  if (text.length > LONGEST_SHOWN) shown.append(h("button.link", { onclick }, "… show all of it"));
  return shown;
}

/** Shows an error in a `.problem`, or hides that. One that `isPassing` goes when the server is back. */
export function showProblem(element, error) {
  Object.assign(element, { hidden: !error, textContent: error?.message ?? "" });
  element.classList.toggle("passing", Boolean(error?.isPassing));
}

/** A function that sends an answer, with the controls off meanwhile. A failure turns them on again. */
export const answering = (send, controls, problem) => async (value) => {
  controls.disabled = true;
  showProblem(problem, null);
  try {
    await send(value);
  } catch (error) {
    showProblem(problem, error);
    controls.disabled = false;
  }
};

export function copyButton(text) {
  const button = h("button.quiet", { type: "button", hidden: !navigator.clipboard }, "Copy");
  button.onclick = async () => {
    await navigator.clipboard.writeText(text());
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1200);
  };
  return button;
}

/** A link that opens apart from this page, or plain text if the address is not one for the web. */
export const link = (url, text) =>
  /^https?:\/\//i.test(url ?? "")
    ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text)
    : h("span", {}, text);

export const remoteImage = (url, name) =>
  h("span.remote-image", {}, link(url, `Image not loaded: ${name ? `${name}, ` : ""}${url.slice(0, 80)}`));

export function fileItem({ url, name, media_type: type }, ...more) {
  const label = name || type;
  let shown = h("span.chip", {}, label);
  if (!url.startsWith("data:")) shown = type.startsWith("image/") ? remoteImage(url, name) : link(url, label);
  else if (type.startsWith("image/")) shown = h("img", { src: url, alt: name || "Attached image" });
  else if (type.startsWith("audio/")) shown = h("audio", { src: url, controls: true });
  return h("li", {}, shown, ...more);
}

export const randomId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const seconds = (value) => (value < 1 ? `${Math.round(value * 1000)} ms` : `${value.toFixed(1)} s`);

export const dollars = (cost) => `$${Number(cost).toLocaleString("en", { maximumSignificantDigits: 3 })}`;

export const count = (number) => number.toLocaleString("en");
