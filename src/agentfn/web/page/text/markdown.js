// Markdown that grows. Blocks that are complete are drawn once, so a long reply stays cheap.

import MarkdownIt from "../vendor/markdown-it.js";
import { copyButton, h, remoteImage } from "../dom.js";
import { GrowingText } from "./growing.js";

// With `html` off, markdown-it escapes all markup in the text, and it refuses links that would run script.
const parser = new MarkdownIt({ html: false, linkify: true });
const LONG_BLOCK = 6000;
const LONGEST_HIGHLIGHTED = 20_000;

// An image gets its address only in `dress`, and only if the data is in that address.
parser.renderer.rules.image = (tokens, index) => {
  const [source, name] = [tokens[index].attrGet("src"), tokens[index].content].map(parser.utils.escapeHtml);
  return `<span data-image="${source}" data-name="${name}"></span>`;
};

function dress(tokens, references) {
  const template = document.createElement("template");
  // The page's policy forbids the style attribute, by which a table's columns are aligned.
  for (const token of tokens.filter((each) => each.attrGet("style"))) {
    token.attrs = [["class", token.attrGet("style").replace("text-align:", "align-")]];
  }
  template.innerHTML = parser.renderer.render(tokens, parser.options, references);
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
    const language = code.className.replace("language-", "");
    const caption = h(
      "figcaption",
      {},
      h("span", {}, language),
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
  }

  show(source, isWhole) {
    // A link's definition applies to the text before it too.
    if (isWhole && this.settled && /^ {0,3}\[[^\]\n]+\]:/m.test(source)) this.restart();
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
    const references = {};
    const tokens = parser.parse(text, references);
    const starts = tokens.flatMap((token, index) => (token.level === 0 && token.map ? [index] : []));
    // The last line may yet turn out to belong to the block before it, as the next item of a list does.
    const firstOpen = isWhole ? tokens.length : (starts.at(-2) ?? 0);
    if (firstOpen) {
      const block = h("div", {}, dress(tokens.slice(0, firstOpen), references));
      this.tail.before(block);
      if (block.querySelector("code[class]")) whenSeen.observe(block);
      this.settled += isWhole ? text.length : startOfLine(text, tokens[firstOpen].map[0]);
    }
    // A block that has not changed stays, and with it what the user has selected there.
    const [old, blocks] = [[...this.tail.children], [...dress(tokens.slice(firstOpen), references).children]];
    const isKept = blocks[0]?.isEqualNode(old[0]);
    for (const block of old.slice(isKept ? 1 : 0)) block.remove();
    this.tail.append(...blocks.slice(isKept ? 1 : 0));
    this.parsed = source.length;
    this.overflow = null;
  }
}

function startOfLine(text, number) {
  const lineEnd = /\r\n?|\n/g;
  for (let line = 0; line < number; line++) lineEnd.exec(text);
  return lineEnd.lastIndex;
}
