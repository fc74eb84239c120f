// Backslashes, ampersands, brackets and indentation stay as written, unless they plainly are Markdown.

const ESCAPE = new RegExp(
  [
    /\\[`$|~<>]/,
    /\\\*(?![.\\]\w)/, // not logs\*.txt
    /(?<![\p{L}\p{N}¯])\\_|\\_(?![\p{L}\p{N}_(])/u, // not build\_cache
    /(?<=^ {0,3}|\\#)\\[#+-]|(?<=^\d{1,9})\\[.)]/, // these would begin a heading or a list
    /\\\[(?=[\p{L}\p{N} ,.]{0,80}\\\])|(?<=\\\[[\p{L}\p{N} ,.]{0,80})\\\]/u,
  ]
    .map(({ source }) => source)
    .join("|"),
  "muy",
);
// A word in which backslashes have another job: a path, a regular expression or a command of TeX.
const HAS_BACKSLASHES = /\\[\p{L}\p{N}\\]|\\\.[\p{L}*+]|(^|\W)([A-Za-z]:|\.\.?|~|%\w+%)\\/u;
const HAS_QUERY = /[?=/]/;
// HTML has 2,000 more names, among them those of `&sum;` and `&num;`, which are C.
const ENTITY =
  /(?<!= ?)&(#\w{1,7}|amp|[lg][te]|quot|apos|(nb|en|em|thin)sp|[mn]dash|hellip|copy|times|[lr]arr|deg|euro);/y;
// An index, as in `rows[1]`, and the label of a link's definition.
const NOT_A_LINK = /(?<=[\w\])])\[(?![^[\]]*\]\()|(?<=^ {0,3})\[(?=[^[\]]*\]:)/my;

export function matchAt(pattern, source, position) {
  pattern.lastIndex = position;
  return pattern.exec(source);
}

/** What kind of word the parser is in. It is worked out once for each word, however long that is. */
function wordAt(state) {
  const { src, pos, word } = state;
  if (word?.start <= pos && pos < word.end) return word;
  let [start, end] = [pos, pos];
  while (start && src[start - 1] > " ") start--;
  while (src[end] > " ") end++;
  const text = src.slice(start, end);
  return (state.word = { start, end, isPath: HAS_BACKSLASHES.test(text), isAddress: HAS_QUERY.test(text) });
}

function isLiteral(state) {
  const { src, pos } = state;
  if (src[pos] === "\\") return wordAt(state).isPath || !matchAt(ESCAPE, src, pos);
  if (src[pos] === "&") return wordAt(state).isAddress || !matchAt(ENTITY, src, pos);
  return src[pos] === "\n";
}

function literal(state, isSilent) {
  // Brackets must stay visible to the silent search for the end of a link's text.
  const isBracket = !isSilent && state.src[state.pos] === "[" && matchAt(NOT_A_LINK, state.src, state.pos);
  if (!isBracket && !isLiteral(state)) return false;
  if (!isSilent) state.pending += state.src[state.pos];
  state.pos++;
  return true;
}

export function literals(parser) {
  parser.inline.ruler.before("newline", "literal", literal);
  // Any other address cannot be opened, and `handlers[name](event)` is no link.
  parser.validateLink = (url) => /^(https?:\/\/|mailto:|data:image\/(gif|png|jpeg|webp);)/i.test(url);
  parser.normalizeLinkText = (url) => url;
}
