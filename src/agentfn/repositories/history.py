"""Secret files that have been committed or staged, and so can be read from a repository's objects."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentfn.repositories.config import run_git, settings_in, small_file
from agentfn.repositories.packs import wipe
from agentfn.secret_files import holds_secrets, is_sample, is_secret, may_be_secret
from agentfn.unfollowed import held

_BATCH = 2000
_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}").fullmatch


class History:
    """One repository's objects. Each is read once, whether or not anything refers to it.

    Args:
        scratch: A directory that no sandbox has, for the copies of packs.
    """

    def __init__(self, common: Path, scratch: Path) -> None:
        self._objects, self.scratch = common / "objects", Path(tempfile.mkdtemp(dir=scratch))
        is_long = ("extensions.objectformat", "sha256") in (settings_in(common / "config") or ())
        self._hash = "sha256" if is_long else "sha1"
        self._entry = re.compile(rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (32 if is_long else 20))
        # Git reads the objects through an empty repository of ours, so it obeys none of this one's settings.
        run_git("init", "--bare", f"--object-format={self._hash}", variables={"GIT_DIR": str(self.scratch)})
        self._seen: set[str] = set()
        """The packs and the loose objects that have been read."""
        self._secret: set[str] = set()
        self._samples: set[str] = set()
        self._naming: set[str] = set()
        """For each secret object, a tree that gives it its secret name."""
        self._copies: dict[Path, tuple[int, Path | None]] = {}
        """For each pack's index: how many secrets were known when it was searched, and its copy if any."""

    def search(self, secrets: Iterable[Path]) -> tuple[dict[Path, Path | None], set[Path]]:
        """The files that hold a secret object, and those from which a later search must learn of it.

        A pack comes with a copy in which that object is wiped.

        Args:
            secrets: The project's secret files as they are now. One may have been staged and then reset.
        """
        # Unlike a glob, a listing fails for a directory that has been made unreadable.
        files = {path.name: os.listdir(path) for path in self._objects.iterdir() if path.is_dir()}
        indexes = (self._objects / "pack" / name for name in files.get("pack", ()) if name.endswith(".idx"))
        packs = [index for index in indexes if _pack_of(index).exists()]
        loose = {start + rest for start, names in files.items() for rest in names if _ID(start + rest)}
        new = [oid for oid in loose if oid not in self._seen]
        new += [oid for index in packs if index.name not in self._seen for _, oid in self._places(index)]
        contents = {path: data for path in secrets if (data := small_file(path))}
        self._read_trees(new, {path.name for path in contents if not may_be_secret(path)})
        self._seen.update(loose, (index.name for index in packs))
        self._secret |= {*map(self._id_of, contents.values())} - self._samples
        self._secret.discard(self._id_of(b""))
        covers: dict[Path, Path | None] = dict.fromkeys(map(self._file_of, self._secret & loose))
        for index in self._copies.keys() - packs:
            del self._copies[index]
            for copy in (self.scratch / index.name, self.scratch / _pack_of(index).name):
                copy.unlink(missing_ok=True)
        for index in packs if self._secret else ():
            if self._copies.get(index, (0, None))[0] != len(self._secret):
                self._copies[index] = len(self._secret), self._wiped_copy(index)
            if wiped := self._copies[index][1]:
                covers |= {index: wiped, _pack_of(index): _pack_of(wiped)}
        evidence = {*map(self._file_of, self._naming & loose), *packs, *map(_pack_of, packs)}
        return covers, evidence if covers else set()

    def _file_of(self, oid: str) -> Path:
        return self._objects / oid[:2] / oid[2:]

    def _read_trees(self, oids: list[str], secret_names: set[str]) -> None:
        kinds = self._git("cat-file", "--batch-check=%(objecttype) %(objectname)", oids=oids) if oids else b""
        trees = [line[5:] for line in kinds.decode().splitlines() if line.startswith("tree ")]
        entries: dict[tuple[bytes, bytes, bytes], str] = {}
        for tree, data in self._contents(trees):
            entries |= dict.fromkeys(self._entry.findall(data), tree)
        by_name: dict[tuple[bool, str], list[str]] = {}
        for mode, name, oid in entries:
            by_name.setdefault((mode == b"40000", os.fsdecode(name)), []).append(oid.hex())
        files: list[tuple[Path, str]] = []
        for (is_tree, written), versions in by_name.items():
            path = Path(written)
            if is_tree:
                files += [
                    file for oid in versions if holds_secrets(path) for file in self._files_in(path, oid)
                ]
            elif written in secret_names:
                self._secret.update(versions)
            elif is_sample(path):  # a secret file often starts as a copy of one
                self._samples.update(versions)
            elif may_be_secret(path):
                files += [(path, oid) for oid in versions]
        starts = {oid: data[: 2**16] for oid, data in self._contents([oid for _, oid in files])}
        self._secret.update(oid for path, oid in files if is_secret(path, starts.get(oid, b"")))
        for (mode, name, oid), tree in entries.items() if self._secret else ():
            if oid.hex() in self._secret or (mode == b"40000" and holds_secrets(Path(os.fsdecode(name)))):
                self._naming.update([tree, *([oid.hex()] if mode == b"40000" else ())])

    def _files_in(self, directory: Path, tree: str) -> Iterator[tuple[Path, str]]:
        with suppress(OSError):  # a partial clone may lack the tree
            for entry in self._git("ls-tree", "-r", "-z", tree).split(b"\0")[:-1]:
                about, _, name = entry.partition(b"\t")
                yield directory / os.fsdecode(name), about.split()[2].decode()

    def _contents(self, oids: list[str]) -> Iterator[tuple[str, bytes]]:
        for start in range(0, len(oids), _BATCH):
            output, place = self._git("cat-file", "--batch", oids=oids[start : start + _BATCH]), 0
            while place < len(output):
                end = output.index(b"\n", place) + 1
                oid, *about = output[place:end].decode().split()
                place = end
                if about != ["missing"]:
                    place += int(about[1]) + 1
                    yield oid, output[end : place - 1]

    def _places(self, index: Path) -> list[tuple[int, str]]:
        """Each object of a pack with its offset, in order."""
        with held(index) as name:
            lines = self._git("show-index", given=Path(name).read_bytes()).decode().splitlines()
        return sorted((int(offset), oid) for offset, oid, *_ in map(str.split, lines))

    def _wiped_copy(self, index: Path) -> Path | None:
        """Git finds a wiped object, and so can commit beside it, but fails at any attempt to read it."""
        places = self._places(index)
        if self._secret.isdisjoint(oid for _, oid in places):
            return None
        oids = [oid for _, oid in places]
        bases = self._git("cat-file", "--batch-check=%(deltabase)", oids=oids).decode().splitlines()
        broken, deltas = {*self._secret}, dict(zip(oids, bases, strict=True))
        while more := {oid for oid, base in deltas.items() if base in broken} - broken:
            broken |= more
        rescued = dict(self._contents([*(broken - self._secret)]))
        # The index is copied too, or a sandbox could change what the next search finds.
        drafts = self.scratch / "index", self.scratch / "pack"
        for source, draft in zip((index, _pack_of(index)), drafts, strict=True):
            with held(source) as name:
                shutil.copyfile(name, draft)
        wipe(*drafts, places, self._secret, rescued)
        drafts[1].replace(self.scratch / _pack_of(index).name)
        return drafts[0].replace(self.scratch / index.name)

    def _id_of(self, data: bytes) -> str:
        return hashlib.new(self._hash, b"blob %d\0%b" % (len(data), data)).hexdigest()

    def _git(self, *arguments: str, oids: Iterable[str] = (), given: bytes = b"") -> bytes:
        variables = {"GIT_DIR": str(self.scratch), "GIT_OBJECT_DIRECTORY": str(self._objects)}
        return run_git(*arguments, given=given or "\n".join(oids).encode(), variables=variables)


def _pack_of(index: Path) -> Path:
    return index.with_suffix(".pack")
