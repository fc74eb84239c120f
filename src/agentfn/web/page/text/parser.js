// Markdown as a chat's reader expects it. Where a character may be markup or content, it stays content.

import MarkdownIt from "../vendor/markdown-it.js";
import { blocks } from "./blocks.js";
import { directions } from "./directions.js";
import { emphasis } from "./emphasis.js";
import { literals } from "./literals.js";
import { tables } from "./tables.js";
import { tex } from "./tex.js";

// With `html` off, markdown-it escapes all markup in the text.
export const parser = new MarkdownIt({ html: false, linkify: true });
for (const plugin of [emphasis, literals, blocks, tex, tables, directions]) parser.use(plugin);

const { rules } = parser.renderer;
const { escapeHtml } = parser.utils;

// An image gets its address only once it is an element, and only if the data is in that address.
rules.image = (tokens, index) => {
  const [source, name] = [tokens[index].attrGet("src"), tokens[index].content].map(escapeHtml);
  return `<span data-image="${source}" data-name="${name}"></span>`;
};

// All that follows the opening fence is the caption, which may name a file after the language.
rules.fence = (tokens, index) => {
  const [caption, code] = [tokens[index].info.trim(), tokens[index].content].map(escapeHtml);
  const language = caption && ` class="language-${caption.split(/[\s:]/)[0]}"`;
  return `<pre><code${language} data-caption="${caption}">${code}</code></pre>\n`;
};
