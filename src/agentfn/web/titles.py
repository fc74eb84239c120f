"""A thread's title: the one that its messages give it, and the one that its user does."""

import unicodedata
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from agentfn.agents.chat import spec_of
from agentfn.storage.threads import STAND_INS
from agentfn.view.updates import user_part
from agentfn.web.errors import bad_field, not_found
from agentfn.web.http import Visit, json_response

MAX_TITLE_LENGTH = 200


class _Named(Struct, forbid_unknown_fields=True):
    title: str


def title_from(content: Any) -> str:
    """A message's words, or else what its files are called."""
    message = user_part("", content)
    names = ", ".join(file.name for file in message.files if file.name)
    kinds = (STAND_INS.get(file.media_type.partition("/")[0], "") for file in message.files)
    return message.text.strip() or names or next(kinds, "")


async def rename_thread(visit: Visit) -> Response:
    thread, given = visit.thread, (await visit.body(_Named)).title
    if len(given) > MAX_TITLE_LENGTH:
        raise bad_field("title", f"it has at most {MAX_TITLE_LENGTH} characters")
    kinds = {*map(unicodedata.category, title := " ".join(given.split()))}
    if kinds & {"Cc", "Cs"} or kinds <= {"Cf", "Zs"}:
        raise bad_field("title", "it must have a visible character, and no control characters")
    agent, _ = await visit.service.runs.served.for_run({"user": visit.user}, visit.user)
    if redactor := spec_of(agent).redactor:
        title = redactor.text(title)
    if not await visit.service.threads.rename(thread, title):
        raise not_found("thread")
    return json_response({"title": title})
