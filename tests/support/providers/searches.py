"""A provider's own web search, as each protocol reports it."""

from support.providers.protocols import message_item


def text(words, **more):
    return {"type": "text", "text": words, **more}


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tea"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
WEB_SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
SOURCE = {"url": "https://example.com/tea", "title": "Tea"}
SPAN = SOURCE | {"start_index": 0, "end_index": 11}
CLAUDE_CITES = SOURCE | {
    "type": "web_search_result_location",
    "cited_text": "Tea is hot.",
    "encrypted_index": "x",
}
SEARCHES = {
    "responses": (
        {"type": "web_search"},
        [WEB_SEARCH, message_item("Tea is hot. Yes.", [SPAN | {"type": "url_citation"}])],
    ),
    "anthropic": (
        {"type": "web_search_20250305", "name": "web_search"},
        [SEARCH, FOUND, text("Tea is hot.", citations=[CLAUDE_CITES]), text(" Yes.")],
    ),
}
