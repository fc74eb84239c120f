"""`agentfn memory`: see and remove what is kept."""

import argparse
import json
import sys
import time
from typing import Any

from agentfn.errors import ConfigError
from agentfn.memory.conversations import Conversations, listed, store_of, stored_key
from agentfn.memory.reference import SelfReference
from agentfn.memory.users.user_memory import UserMemory
from agentfn.messages.content import files_in, label_of, text_of
from agentfn.messages.history import calls_as_text
from agentfn.storage.deleting import exists
from agentfn.ui.text import printable

EXPORT_VERSION = 1

_STORE_HELP = "a SQLite path or postgresql:// URL (default: the agents' default)"
_USER_HELP = "only this user's keys. With it, export and delete take all of the user if you give no key"


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "memory",
        help="see and remove what agents keep",
        description="Without an action, list the keys with their messages and dates, the latest last.",
    )
    parser.add_argument("--store", help=_STORE_HELP)
    parser.add_argument("--user", help=_USER_HELP)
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
            action.add_argument("key", nargs=None if run is _show else "?")
        if run is _delete:
            action.add_argument("--yes", action="store_true", help="do not ask first")
        # A default here would overwrite a --store given before the action.
        action.add_argument("--store", help=_STORE_HELP, default=argparse.SUPPRESS)
        action.add_argument("--user", help=_USER_HELP, default=argparse.SUPPRESS)
        action.set_defaults(run=run)


def _opened(args: argparse.Namespace) -> Conversations:
    return SelfReference(args.store) if args.user is None else _user(args)


def _user(args: argparse.Namespace) -> UserMemory:
    if args.user is None:
        raise ConfigError("give a key, or else --user for all that is stored for one user")
    try:
        return SelfReference(args.store).user(args.user)
    except TypeError as error:
        raise ConfigError(str(error).replace("user_id", "--user")) from None


def _place(args: argparse.Namespace, opened: Conversations) -> str:
    whose = "" if args.user is None else f"for the user {args.user} "
    return f"{whose}in {store_of(opened).database.location}"


def _holding(args: argparse.Namespace) -> Conversations:
    reference = _opened(args)
    if not exists(store_of(reference), stored_key(reference, args.key)).result():
        raise ConfigError(f"there is no key {args.key!r} {_place(args, reference)}")
    return reference


def _all_of_user(args: argparse.Namespace) -> dict[str, Any]:
    exported = (user := _user(args)).export()
    if not any(isinstance(each, list) and each for each in exported.values()):
        raise ConfigError(f"nothing is stored {_place(args, user)}")
    return exported


def _agrees(args: argparse.Namespace, question: str) -> bool:
    if args.yes or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return True
    print(f"{question} [y/N] ", end="", flush=True)
    if not (agrees := sys.stdin.readline().strip().lower() in ("y", "yes")):
        print("Nothing was deleted.")
    return agrees


def _overview(args: argparse.Namespace) -> None:
    from rich.cells import cell_len

    reference = _opened(args)
    rows = [("KEY", "MESSAGES", "EXPERIENCES", "LAST USED")]
    for key, _, experiences, used in listed(reference):
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(used)) if used else "unknown"
        messages = reference.snapshot_history(key)
        rows.append((_on_one_line(key), f"{len(messages):,}", f"{experiences:,}", date))
    if len(rows) == 1:
        print(f"Nothing is stored {printable(_place(args, reference))}.")
        return
    width = max(cell_len(key) for key, *_ in rows)
    for key, *counts, date in rows:
        print(key + " " * (width - cell_len(key)), f"{counts[0]:>8}", f"{counts[1]:>11}", date, sep="  ")


def _on_one_line(key: str) -> str:
    return printable(key).replace("\n", "\\n").replace("\t", "\\t")


def _list(args: argparse.Namespace) -> None:
    for key, steps, experiences, _ in sorted(listed(_opened(args))):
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
    if args.key is None:
        print(json.dumps(_all_of_user(args), indent=2))
        return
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
    if args.key is None:
        return _erase(args)
    reference = _holding(args)
    messages, experiences = reference.snapshot_history(args.key), reference.list_context_experiences(args.key)
    held = f"{len(messages):,} messages and {len(experiences):,} experiences"
    if not _agrees(args, f"Delete {_on_one_line(args.key)}, with {held}, for good?"):
        return 1
    reference.delete(args.key)
    print(f"Deleted {printable(args.key)}.")
    return 0


def _erase(args: argparse.Namespace) -> int:
    user = _user(args)
    if not _agrees(args, f"Erase the user {args.user}, with all their conversations, for good?"):
        return 1
    if not user.erase():
        raise ConfigError(f"nothing is stored {_place(args, user)}")
    print(f"Erased {args.user}.")
    return 0
