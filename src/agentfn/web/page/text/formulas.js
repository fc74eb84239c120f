// Sets formulas as MathML, with Temml. One that cannot be set, or not safely, keeps showing its source.

import { h } from "../dom.js";

const LONGEST = 5000;
const MOST_NODES = 5000;
const MOST_CELLS = 500; // as written: Temml fills up each row to the longest
const MOST_REMEMBERED = 500;
const REFUSED = [
  /\\([gex]?def|(future)?let|(re)?newcommand|providecommand)(?![a-zA-Z])/, // a macro can double at each step
  /(\\(cancelto|(math)?llap|equilibrium[LR])[^]*?){4}/, // Temml builds their arguments several times
  /\\begin\s*\{align(ed)?at\*?\}(?!\s*\{\d\d?\})/, // any number of columns
  /\\(eq)?ref(?![a-zA-Z])/, // a link into the page
];
const OPTIONS = { throwOnError: true, trust: false, maxSize: [20, 200] };

let temml, loading;
// A growing block is drawn again at each frame, with all of its formulas.
const remembered = new Map();

async function load() {
  const sheet = h("link", { rel: "stylesheet", href: new URL("../vendor/temml.css", import.meta.url) });
  const styled = new Promise((resolve) => (sheet.onload = sheet.onerror = resolve));
  document.head.prepend(sheet);
  [{ default: temml }] = await Promise.all([import("../vendor/temml.js"), styled]);
}

const isSafe = (tex) =>
  tex.length <= LONGEST &&
  tex.split(/&|\\\\|\\cr/).length <= MOST_CELLS &&
  !REFUSED.some((each) => each.test(tex));

function mathOf(tex, displayMode) {
  // To TeX, the rest of the line after the `%` of `50%` is a comment.
  const escaped = tex.replace(/\\[^]|%/g, (found) => (found === "%" ? "\\%" : found));
  // The tree, unlike `render`'s elements, can be changed before the page's policy sees a style attribute.
  const tree = temml.__renderToMathMLTree(escaped, {
    ...OPTIONS,
    displayMode,
    wrap: displayMode ? "none" : "tex",
  });
  const nodes = [tree];
  for (const { attributes = {}, style, children = [] } of nodes) {
    if (nodes.push(...children) > MOST_NODES) return null;
    if (attributes.style) {
      const [name, value] = attributes.style.split(/[:;]/);
      style[name] = value;
    }
    delete attributes.style;
    delete attributes.id;
  }
  return tree.toNode();
}

function set(place) {
  const [{ tex }, source] = [place.dataset, place.textContent];
  if (!remembered.has(source)) {
    if (remembered.size >= MOST_REMEMBERED) remembered.clear();
    try {
      remembered.set(source, mathOf(tex, place.classList.contains("display")));
    } catch {
      remembered.set(source, null);
    }
  }
  const math = remembered.get(source);
  if (math) place.replaceChildren(math.cloneNode(true));
}

/** At once, if Temml has been loaded, so that a growing reply does not flicker. */
export function setFormulas(places) {
  const safe = places.filter((place) => isSafe(place.dataset.tex));
  if (temml || !safe.length) return safe.forEach(set);
  // If the server is down, the sources stay.
  (loading ??= load()).then(
    () => safe.forEach(set),
    () => (loading = null),
  );
}
