"""`agentfn memory`: see and remove what is kept."""

import argparse
import json
import sys
import time
from typing import Any

from agentfn.errors import ConfigError
from agentfn.memory.reference import SelfReference, store_of
from agentfn.messages.content import files_in, label_of, text_of
from agentfn.messages.history import calls_as_text
from agentfn.storage.deleting import exists
from agentfn.storage.keys import check_key
from agentfn.ui.text import printable

EXPORT_VERSION = 1

_STORE_HELP = "a SQLite path or postgresql:// URL (default: the agents' default)"


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "memory",
        help="see and remove what agents keep",
        description="Without an action, list the keys with their messages and dates, the latest last.",
    )
    parser.add_argument("--store", help=_STORE_HELP)
    parser.set_defaults(run=_overview)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    for name, run, about in (
        ("list", _list, "the keys, with their sizes, as tab-separated lines"),
        ("show", _show, "a key's experiences and current transcript"),
        ("export", _export, "all of a key as JSON, earlier transcripts too"),
        ("delete", _delete, "remove a key for good"),
    ):
        action = actions.add_parser(name, help=about, description=about)
        if run is not _list:
            action.add_argument("key")
        if run is _delete:
            action.add_argument("--yes", action="store_true", help="do not ask first")
        # A default here would overwrite a --store given before the action.
        action.add_argument("--store", help=_STORE_HELP, default=argparse.SUPPRESS)
        action.set_defaults(run=run)


def _holding(args: argparse.Namespace) -> SelfReference:
    reference = SelfReference(args.store)
    if not exists(store_of(reference), check_key(args.key)).result():
        raise ConfigError(f"there is no key {args.key!r} in {store_of(reference).database.location}")
    return reference


def _overview(args: argparse.Namespace) -> None:
    from rich.cells import cell_len

    reference = SelfReference(args.store)
    rows = [("KEY", "MESSAGES", "EXPERIENCES", "LAST USED")]
    for key, _, experiences, used in store_of(reference).keys().result():
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(used)) if used else "unknown"
        messages = reference.snapshot_history(key)
        rows.append((_on_one_line(key), f"{len(messages):,}", f"{experiences:,}", date))
    if len(rows) == 1:
        print(f"Nothing is stored in {printable(store_of(reference).database.location)}.")
        return
    width = max(cell_len(key) for key, *_ in rows)
    for key, *counts, date in rows:
        print(key + " " * (width - cell_len(key)), f"{counts[0]:>8}", f"{counts[1]:>11}", date, sep="  ")


def _on_one_line(key: str) -> str:
    return printable(key).replace("\n", "\\n").replace("\t", "\\t")


def _list(args: argparse.Namespace) -> None:
    for key, steps, experiences, _ in sorted(store_of(SelfReference(args.store)).keys().result(), key=tuple):
        print(f"{printable(key)}\t{steps} steps\t{experiences} experiences")


def _show(args: argparse.Namespace) -> None:
    reference = _holding(args)
    entries = [(e["id"], e["text"]) for e in reference.list_context_experiences(args.key)]
    for message in reference.snapshot_history(args.key):
        content = message.get("content")
        parts = [text_of(content), *map(label_of, files_in(content)), *calls_as_text(message)]
        entries.append((message["role"], "\n".join(filter(None, parts))))
    for label, text in entries:
        print(f"{label}: " + printable(text).replace("\n", "\n  "))


def _export(args: argparse.Namespace) -> None:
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


def _delete(args: argparse.Namespace) -> int:
    reference = _holding(args)
    if sys.stdin.isatty() and sys.stdout.isatty() and not args.yes:
        messages = reference.snapshot_history(args.key)
        experiences = reference.list_context_experiences(args.key)
        held = f"{len(messages):,} messages and {len(experiences):,} experiences"
        print(f"Delete {_on_one_line(args.key)}, with {held}, for good? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print("Nothing was deleted.")
            return 1
    reference.delete(args.key)
    print(f"Deleted {printable(args.key)}.")
    return 0
