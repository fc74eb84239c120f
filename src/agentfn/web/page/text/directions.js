// Gives each block the direction of most of its words. `dir="auto"` would go by the first letter alone.

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

/** Above zero if the text runs right to left. A tie does too, since such text often quotes English names. */
function leaning({ type, content }) {
  const words = (type === "text" && content.match(/[\p{L}\p{M}]+/gu)) || [];
  return words.reduce((sum, word) => sum + (RIGHT_TO_LEFT.test(word) ? 1.5 : -1), 0);
}

function direct({ tokens }) {
  const open = [{ sum: 0 }];
  for (const token of tokens) {
    if (token.nesting > 0) open.push({ token, sum: 0 });
    for (const child of token.children ?? []) open.at(-1).sum += leaning(child);
    if (token.nesting >= 0) continue;
    const { token: opening, sum } = open.pop();
    open.at(-1).sum += sum;
    // Items and rows follow their list or table, so that bullets and columns line up.
    if (sum && !/^(li|tr|thead|tbody)$/.test(opening.tag)) opening.attrSet("dir", sum > 0 ? "rtl" : "ltr");
  }
}

export const directions = (parser) => parser.core.ruler.push("directions", direct);
