"""Markdown as a chat needs it: nothing that a model has written may vanish in the drawing."""

import re
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.table import Table

from agentfn.ui.text import printable

# As in __init__.py, 2*3*4 and C:\Users\.config, these marks are more often code than formatting.
_LITERAL = re.compile(r"_+|(?<=[0-9A-Za-z)\]])\*+(?=[0-9A-Za-z(])|\\(?![*_`|#\[\]\n])")


def _keep_literal(state: StateInline, silent: bool) -> bool:
    if not (found := _LITERAL.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


# Rich's own parser reads `List<String>` as HTML, which Rich then drops. The definition of a link would be
# dropped too, if it fell in another piece than its use.
parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
parser.inline.ruler.before("escape", "literal", _keep_literal)


class _WholeTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in super().__rich_console__(console, options):
            for column in part.columns if isinstance(part, Table) else ():
                column.overflow = "fold"  # wrap long cells instead of cutting them
            yield part


class ChatMarkdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {"table_open": _WholeTable}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # a link's address is shown, not hidden behind its text
        self.parsed = parser.parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            token.content = printable(token.content)  # an entity, such as &#x202e;, has been decoded by now
            if token.type == "softbreak":  # in a chat, a line break is meant as one
                token.type = "hardbreak"
