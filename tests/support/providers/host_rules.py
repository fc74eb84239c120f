"""What providers demand of a request, by their docs and SDKs. A rule raises the provider's own error."""

import base64
import hashlib
import json
import re
import struct

from support.providers.protocols import SIGNATURE

THINKING = ("thinking", "redacted_thinking")
THOUGHTFUL = "r"  # ends the id of a call that came with reasoning, so that the server need remember nothing


class Rejected(Exception):
    def __init__(self, message, status=400, code=None):
        self.message, self.status, self.code = message, status, code


def demand(condition, message, **more):
    if not condition:
        raise Rejected(message, **more)


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item)


def subschemas(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), schema.get("items")]
    for each in (*inner, *schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        if isinstance(each, dict):
            yield from subschemas(each)


def unmarked(value):
    """Without its cache marks."""
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [*map(unmarked, value)] if isinstance(value, list) else value


def replies(request):
    return [message for message in request.json.get("messages", ()) if message["role"] == "assistant"]


def output_schema(request):
    """The part of the request that holds the schema to enforce, in any protocol."""
    body = request.json
    form = body.get("response_format") or body.get("text", body.get("output_config", {})).get("format", {})
    return form.get("json_schema", form) if form.get("type") == "json_schema" else None


# Rules of most providers.


def well_formed_tools(request):
    for position, tool in enumerate(request.json.get("tools", ())):
        function = tool.get("function", tool)
        if (root := function.get("parameters", function.get("input_schema"))) is None:
            continue
        start = f"Invalid schema for function '{function['name']}':"
        if request.api == "anthropic":
            start = f"tools.{position}.custom.input_schema:"
        is_object = root.get("type") == "object" and not root.keys() & {"anyOf", "oneOf", "allOf", "not"}
        demand(is_object, f"{start} schema must have type 'object' and no combinator at the top level.")
        for schema in subschemas(root):
            demand(schema.get("type") != "array" or "items" in schema, f"{start} array schema missing items.")
            target = root
            for step in schema.get("$ref", "#").split("/")[1:]:
                demand(step in target, f"{start} reference to a component which was not found.")
                target = target[step]


def png_images(request):
    """`(place, bytes)` for each."""
    key = "input" if request.api == "responses" else "messages"
    for position, message in enumerate(request.json[key]):
        for index, part in enumerate(message["content"] if isinstance(message.get("content"), list) else ()):
            for text in re.findall(r'iVBORw0KGgo[^"]*', json.dumps(part)):
                yield f"{key}.{position}.content.{index}", base64.b64decode(text)


def whole_images(request):
    for _, image in png_images(request):
        demand(b"IEND" in image, "You uploaded an unsupported image.", code="image_parse_error")


def without(*fields, message="Unsupported parameter: '{}'", status=400):
    def rule(request):
        for name in fields:
            demand(name not in request.json, message.format(name), status=status)

    return rule


def message_fields(*more, message="property '{}' is unsupported", status=400):
    def rule(request):
        known = ("role", "content", "name", "tool_calls", "tool_call_id", *more)
        for each in request.json["messages"] if request.api == "chat" else ():
            names = [name for name in each if name not in known]
            names += [n for call in each.get("tool_calls", ()) for n in call if n == "extra_content"]
            demand(not names, message.format(*names, ""), status=status)

    return rule


def no_schema_beside_tools(message):
    return lambda request: demand(not (output_schema(request) and request.json.get("tools")), message)


def no_schema(request):
    demand(not output_schema(request), "This response_format type is unavailable now")


def closed_schema(*unsupported, all_required=True):
    def rule(request):
        form = output_schema(request)
        if not form or form.get("strict") is False:
            return
        start = "Invalid schema for response_format:"
        demand(form["schema"].get("type") == "object", f"{start} the root must be an object")
        for schema in subschemas(form["schema"]):
            for keyword in ("oneOf", "prefixItems", "patternProperties", "propertyNames", *unsupported):
                demand(keyword not in schema, f"{start} '{keyword}' is not supported")
            if schema.get("type") == "object":
                demand(schema.get("additionalProperties") is False, f"{start} additionalProperties")
                optional = schema["properties"].keys() - schema.get("required", [])
                demand(not (all_required and optional), f"{start} 'required' must include every key")

    return rule


def reasoning_comes_back(on_every_reply):
    def rule(request):
        for reply in replies(request) if request.json.get("tools") else ():
            calls = reply.get("tool_calls", ())
            own_with_reasoning = request.host.id_form.format(r"\d+") + THOUGHTFUL
            demand(
                reply.get("reasoning_content")
                if any(re.fullmatch(own_with_reasoning, call["id"]) for call in calls)
                else "reasoning_content" in reply or not (calls or on_every_reply),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )

    return rule


# OpenAI, and others who speak Responses.


def current_gpt(request):
    body = request.json
    if not re.match(r"gpt-6", body["model"]):
        return
    demand(
        "temperature" not in body, "Unsupported parameter: 'temperature' is not supported with this model."
    )
    demand(
        "max_tokens" not in body, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    )
    demand(
        request.api != "chat" or "tools" not in body or body.get("reasoning_effort") == "none",
        f"Function tools with reasoning_effort are not supported for {body['model']} in "
        "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    )


def link_items(request, items):
    """Ties each reasoning item and the item after it to one another."""
    items = [dict(item) for item in items]
    for item, after in zip(items[::-1][1:], items[::-1], strict=False):
        if item["type"] == "reasoning":
            after["id"] += "_linked"
            item["encrypted_content"] = f"{SIGNATURE} {after['id']}"
    return items


def linked_items(request):
    if request.api != "responses":
        return
    without("seed", "stop", "n", "messages", "max_completion_tokens", "response_format")(request)
    items = request.json["input"]
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        start = f"Item '{item.get('id')}' of type '{item.get('type')}' was provided without its required"
        if item.get("type") == "reasoning":
            demand("status" not in item, "Unknown parameter: 'input[].status'.")
            demand(item["encrypted_content"] == f"{SIGNATURE} {after.get('id')}", f"{start} following item.")
        if item.get("id", "").endswith("_linked"):
            demand(before.get("type") == "reasoning", f"{start} 'reasoning' item.")


# Anthropic.


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Transcript:
    """What a thinking block is bound to: all else that comes before it, and the thinking block before it."""

    def __init__(self, body):
        self._said = _digest(unmarked([body["model"], body.get("system"), body.get("tools")]))
        self.last_thought = None

    def add(self, role, block):
        if block["type"] in THINKING:
            self.last_thought = _digest(block)
        else:
            self._said = _digest([self._said, role, unmarked(block)])

    def binding(self, block):
        return f"{SIGNATURE} {self._said} {_digest(block['thinking'])}"


def sign_thinking(request, blocks):
    transcript, signed = Transcript(request.json), []
    for turn in request.json["messages"]:
        for block in turn["content"]:
            transcript.add(turn["role"], block)
    for block in blocks:
        if block["type"] == "thinking":
            block = block | {"signature": f"{transcript.binding(block)} {transcript.last_thought}"}
        transcript.add("assistant", block)
        signed.append(block)
    return signed


def bound_thinking(request):
    """The oldest or the newest thinking may be missing, but none between two blocks that are there."""
    transcript = Transcript(request.json)
    for position, turn in enumerate(request.json["messages"]):
        for index, block in enumerate(turn["content"]):
            if block["type"] == "thinking":
                binding, _, previous = block["signature"].rpartition(" ")
                demand(
                    binding == transcript.binding(block) and transcript.last_thought in (None, previous),
                    f"messages.{position}.content.{index}: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation.",
                )
            transcript.add(turn["role"], block)
        demand(turn["content"][-1]["type"] not in THINKING, "The final block cannot be `thinking`.")


def current_claude(request):
    body = request.json
    without("temperature", message="`{}` is deprecated for this model.")(request)
    demand(body["max_tokens"] <= 128_000, f"max_tokens: {body['max_tokens']} > 128000")
    last = body["messages"][-1]
    demand(
        last["role"] == "user" or last["content"][-1]["type"] != "text",
        "This model does not support assistant message prefill.",
    )
    images = list(png_images(request))
    limit = 2000 if len(images) > 20 else 8000
    for place, image in images:
        demand(b"IEND" in image, "Could not process image")
        demand(
            max(struct.unpack(">II", image[16:24])) <= limit,
            f"{place}.image.source.base64.data: At least one of the image dimensions exceed max allowed "
            f"size{' for many-image requests' * (limit == 2000)}: {limit} pixels",
        )


def size_limit(limit):
    message = "Request exceeds the maximum allowed number of bytes."
    return lambda r: demand(int(r.headers["content-length"]) <= limit, message, status=413)


def few_cache_marks(request):
    marks = sum("cache_control" in each for each in objects_in(request.json))
    demand(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")


# Others.


def sign_first_call(request, calls):
    signature = {"extra_content": {"google": {"thought_signature": SIGNATURE}}}
    return [call | signature for call in calls[:1]] + calls[1:]


def signed_calls(request):
    for reply in replies(request):
        for call in reply.get("tool_calls", ())[:1]:
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            demand(signature, "Function call is missing a thought_signature in functionCall parts.")
            demand(
                signature in (SIGNATURE, "skip_thought_signature_validator"), "Corrupted thought signature."
            )


def mistral_order(request):
    messages = request.json["messages"]
    for before, message in zip([{"role": None}, *messages], messages, strict=False):
        demand(
            (before["role"], message["role"]) != ("tool", "user"), "Unexpected role 'user' after role 'tool'"
        )
        for call in message.get("tool_calls", ()):
            demand(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), "Tool call id must have a length of 9.")
    demand(messages[-1]["role"] != "assistant", "Expected last role User or Tool")


def streams_only(pattern):
    def rule(request):
        if re.match(pattern, request.json["model"]):
            demand(request.json.get("stream"), "This model only support stream mode, please enable it.")

    return rule
