"""A cell's output arrives twice: live, and again in its result. This is for showing it once."""

from agentfn.messages.history import ERROR_PREFIX

_ANCHOR = 200
"""Characters kept from each end of a stream, to find it in a result that may have lost its middle."""


class ShownOutput:
    """Remembers, in constant space, what has been shown of one call's output."""

    def __init__(self) -> None:
        self._ends: dict[str, tuple[str, str]] = {}

    def add(self, event_name: str, text: str | None) -> None:
        if text:
            stream = event_name.removeprefix("kernel_")
            start, end = self._ends.get(stream, ("", ""))
            self._ends[stream] = (start + text)[:_ANCHOR], (end + text)[-_ANCHOR:]

    def rest_of(self, result: str) -> str:
        """The result without the output that has already been shown."""
        for stream, (start, end) in self._ends.items():
            opening = f"{stream}:\n{start.rstrip()}"
            if (first := result.find(opening)) < 0:
                continue
            if len(start) < _ANCHOR:
                result = result[:first] + result[first + len(opening) :].lstrip("\n")
            elif end.strip() and (last := result.rfind(end.rstrip(), first)) >= 0:
                result = result[:first] + result[last + len(end.rstrip()) :].lstrip("\n")
        headline, _, rest = result.rstrip().partition("\n\n")
        is_repeated = rest.endswith("\n" + headline.removeprefix(ERROR_PREFIX))  # as a traceback's last line
        return rest if is_repeated and headline.startswith(ERROR_PREFIX) else result.rstrip()
