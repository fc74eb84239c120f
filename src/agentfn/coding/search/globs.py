"""A model's glob, matched one name at a time. A regular expression for a whole path could take for ever."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby, takewhile

from agentfn.errors import ToolError

_MOST_ALTERNATIVES = 100

Rest = tuple[str, ...]
"""What is left of a pattern, a name for each step."""


def alternatives(pattern: str, most: int) -> list[str]:
    """A glob for each choice that its braces give."""
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=most) or [""]
    except bracex.ExpansionLimitException:
        raise ToolError(f"the pattern has too many alternatives. Use up to {most}.") from None


def as_regex(pattern: str) -> str:
    """`fnmatch`'s expression, which never backtracks for long, with the shell's escapes and its `[^...]`."""

    def literal(escaped: re.Match[str]) -> str:
        return f"[{escaped[1]}]" if escaped[1] in "*?[" else escaped[1]

    return fnmatch.translate(re.sub(r"\\(.)", literal, pattern.replace("[^", "[!")))


class Glob:
    """A pattern without a slash matches at any depth. Brackets, as in `app/[slug]`, may also be text."""

    def __init__(self, pattern: str) -> None:
        choices = [*map(_steps, alternatives(pattern, _MOST_ALTERNATIVES))]
        columns = zip(*(steps[:-1] for steps in choices), strict=False)
        shared = takewhile(lambda names: len({*names}) == 1 and not re.search(r"[*?[\\]", names[0]), columns)
        self.start = "/".join(names[0] for names in shared)
        """The directory that the pattern names outright."""
        self._rests = {"": _with_skips(choices)}

    def enters(self, directory: str) -> bool:
        return bool(self._rests_in(directory))

    def names_in(self, directory: str, names: list[str]) -> list[str]:
        return [*filter(_last_test(self._rests_in(directory)), names)]

    def _rests_in(self, directory: str) -> frozenset[Rest]:
        if (rests := self._rests.get(directory)) is None:
            parent, slash, name = directory[:-1].rpartition("/")
            rests = self._rests[directory] = _inside(self._rests_in(parent + slash), name)
        return rests


def _steps(pattern: str) -> Rest:
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    if "/" not in pattern.rstrip("/"):
        names.insert(0, "**")
    if pattern.endswith("/") or names[-1:] in ([], ["**"]):
        names += ["**", "*"]
    return tuple(each for name, same in groupby(names) for each in ([name] if name == "**" else same))


def _with_skips(rests: list[Rest]) -> frozenset[Rest]:
    return frozenset([*rests, *(rest[1:] for rest in rests if rest[0] == "**")])


@lru_cache(4096)
def _inside(rests: frozenset[Rest], name: str) -> frozenset[Rest]:
    entered = (rest for rest in rests if rest[0] == "**" or (len(rest) > 1 and _test(rest[0])(name)))
    return _with_skips([rest if rest[0] == "**" else rest[1:] for rest in entered])


@lru_cache(256)
def _last_test(rests: frozenset[Rest]) -> Callable[[str], object]:
    return _test(*(rest[0] for rest in rests if len(rest) == 1))


def _test(*patterns: str) -> Callable[[str], object]:
    forms = {form for each in patterns for form in (each, each.replace("[", "[[]"))}
    return re.compile("|".join(map(as_regex, forms)) or "(?!)").match
