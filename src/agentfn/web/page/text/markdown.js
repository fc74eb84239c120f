// Markdown that grows. Blocks that are complete are drawn once, so a long reply stays cheap.

import { copyButton, h, remoteImage } from "../dom.js";
import { setFormulas } from "./formulas.js";
import { GrowingText } from "./growing.js";
import { parser } from "./parser.js";

const LONG_BLOCK = 6000;
const LONGEST_HIGHLIGHTED = 20_000;

// What is too wide scrolls, and only then is it a stop for the keyboard.
const whenResized = new ResizeObserver((entries) => {
  const areWide = entries.map(({ target }) => target.scrollWidth > target.clientWidth + 1);
  for (const [index, { target }] of entries.entries()) {
    if (areWide[index]) target.tabIndex = 0;
    else target.removeAttribute("tabindex");
  }
});
const SCROLLING = "table, .formula";

function dress(tokens) {
  const template = document.createElement("template");
  template.innerHTML = parser.renderer.render(tokens, parser.options, {});
  const all = (selector) => template.content.querySelectorAll(selector);
  for (const anchor of all("a")) {
    if (!/^(https?:\/\/|mailto:)/i.test(anchor.getAttribute("href")))
      anchor.replaceWith(...anchor.childNodes);
    Object.assign(anchor, { target: "_blank", rel: "noopener noreferrer" });
  }
  for (const place of all("[data-image]")) {
    const { image: src, name: alt } = place.dataset;
    place.replaceWith(src.startsWith("data:") ? h("img", { src, alt }) : remoteImage(src, alt));
  }
  for (const code of all("pre > code")) {
    const caption = h(
      "figcaption",
      {},
      h("span", {}, code.dataset.caption),
      copyButton(() => code.textContent),
    );
    const figure = h("figure.code", {}, caption);
    code.parentNode.replaceWith(figure);
    figure.append(Object.assign(code.parentNode, { tabIndex: 0 }));
  }
  return template.content;
}

async function highlight(block) {
  for (const code of block.querySelectorAll("code[class^=language-]")) {
    const { default: highlighter } = await import("../vendor/highlight.js");
    const [language, text] = [code.className.replace("language-", ""), code.textContent];
    if (highlighter.getLanguage(language) && text.length <= LONGEST_HIGHLIGHTED) {
      code.innerHTML = highlighter.highlight(text, { language }).value;
    }
  }
}

const whenSeen = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    whenSeen.unobserve(target);
    highlight(target);
  }
});

const within = (block, selector) => [
  ...(block.matches(selector) ? [block] : []),
  ...block.querySelectorAll(selector),
];

function finish(block) {
  setFormulas(within(block, "[data-tex]"));
  for (const each of within(block, SCROLLING)) whenResized.observe(each);
}

function discard(block) {
  for (const each of within(block, SCROLLING)) whenResized.unobserve(each);
  block.remove();
}

export class Markdown {
  constructor() {
    this.element = h("div.markdown");
    this.restart();
  }

  restart() {
    this.element.replaceChildren((this.tail = h("div")));
    this.settled = 0; // the characters whose blocks are drawn for good
    this.parsed = 0;
    this.overflow = null;
    this.firstOfTail = null; // that block as it was drawn
  }

  show(source, isWhole) {
    if (source.length === this.settled) return;
    // A link's definition applies to the text before it too.
    if (isWhole && this.settled && /\]:[\s>]*<?(https?|mailto|data):/i.test(source)) this.restart();
    const open = this.parsed - this.settled;
    if (!isWhole && open > LONG_BLOCK && source.length - this.parsed < open / 2) {
      // One long block is parsed again only when it has grown by half, and until then goes on as plain text.
      if (!this.overflow) {
        const code = this.tail.querySelector(":scope > figure:last-of-type:last-child code");
        (code ?? this.tail).append((this.overflow = new GrowingText(code ? "div" : "div.plain")).element);
      }
      return this.overflow.show(source.slice(this.parsed));
    }
    const text = source.slice(this.settled);
    const tokens = parser.parse(text, { isWhole });
    const starts = tokens.flatMap((token, index) => (token.level === 0 && token.map ? [index] : []));
    // The last line may yet turn out to belong to the block before it, as the next item of a list does.
    const firstOpen = isWhole ? tokens.length : (starts.at(-2) ?? 0);
    if (firstOpen) {
      const block = h("div", {}, dress(tokens.slice(0, firstOpen)));
      this.tail.before(block);
      finish(block);
      if (block.querySelector("code[class]")) whenSeen.observe(block);
      this.settled += isWhole ? text.length : startOfLine(text, tokens[firstOpen].map[0]);
    }
    // A block that has not changed stays, and with it what the user has selected there.
    const blocks = [...dress(tokens.slice(firstOpen)).children];
    const first = blocks[0]?.outerHTML;
    const kept = first && first === this.firstOfTail && !this.overflow ? 1 : 0;
    for (const block of [...this.tail.children].slice(kept)) discard(block);
    for (const block of blocks.slice(kept)) finish(this.tail.appendChild(block));
    this.firstOfTail = first;
    this.parsed = source.length;
    this.overflow = null;
  }
}

function startOfLine(text, number) {
  const lineEnd = /\r\n?|\n/g;
  for (let line = 0; line < number; line++) lineEnd.exec(text);
  return lineEnd.lastIndex;
}
