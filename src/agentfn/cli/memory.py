"""`agentfn memory`: see and remove what is kept."""

import argparse
import json
from typing import Any

from agentfn.errors import ConfigError
from agentfn.memory.reference import SelfReference, store_of
from agentfn.messages.content import files_in, label_of, text_of
from agentfn.messages.history import calls_as_text
from agentfn.ui.text import printable

EXPORT_VERSION = 1


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("memory", help="see and remove what agents keep")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    for name, run, about in (
        ("list", _list, "the keys, with their sizes"),
        ("show", _show, "a key's experiences and current transcript"),
        ("export", _export, "all of a key as JSON, earlier transcripts too"),
        ("delete", _delete, "remove a key for good"),
    ):
        action = actions.add_parser(name, help=about, description=about)
        if run is not _list:
            action.add_argument("key")
        action.add_argument(
            "--store", help="a SQLite path or postgresql:// URL (default: the agents' default)"
        )
        action.set_defaults(run=run)


def _holding(args: argparse.Namespace) -> SelfReference:
    reference = SelfReference(args.store)
    if not (reference.has_history(args.key) or reference.list_context_experiences(args.key)):
        raise ConfigError(f"there is no key {args.key!r} in {store_of(reference).database.location}")
    return reference


def _list(args: argparse.Namespace) -> int:
    for key, steps, experiences in store_of(SelfReference(args.store)).keys().result():
        if steps or experiences:
            print(f"{printable(key)}\t{steps} steps\t{experiences} experiences")
    return 0


def _show(args: argparse.Namespace) -> int:
    reference = _holding(args)
    entries = [(e["id"], e["text"]) for e in reference.list_context_experiences(args.key)]
    for message in reference.snapshot_history(args.key):
        content = message.get("content")
        calls = calls_as_text(message)
        entries.append(
            (
                message["role"],
                "\n".join(filter(None, [text_of(content), *map(label_of, files_in(content)), *calls])),
            )
        )
    for label, text in entries:
        print(f"{label}: " + printable(text).replace("\n", "\n  "))
    return 0


def _export(args: argparse.Namespace) -> int:
    reference = _holding(args)
    *earlier, current = reference.list_transcripts(args.key) or [[]]
    exported = {
        "agentfn_memory_export": EXPORT_VERSION,
        "key": args.key,
        "experiences": reference.list_context_experiences(args.key),
        "messages": current,
        "earlier_transcripts": earlier,
    }
    print(json.dumps(exported, indent=2))
    return 0


def _delete(args: argparse.Namespace) -> int:
    _holding(args).delete(args.key)
    print(f"Deleted {printable(args.key)}.")
    return 0
