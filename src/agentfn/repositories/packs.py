"""Wiping objects in a copy of a pack, by the format in git's manual page gitformat-pack."""

import zlib
from collections.abc import Container
from pathlib import Path

_BLOB = 3
_INDEX_HEADER = 8 + 256 * 4


def wipe(
    index: Path, pack: Path, places: list[tuple[int, str]], secret: Container[str], rescued: dict[str, bytes]
) -> None:
    """Overwrite the secret objects with zeros.

    Args:
        places: Each object with its offset, in order.
        rescued: Other blobs that are stored as differences from a secret one. They are added whole.
    """
    id_bytes = len(places[0][1]) // 2
    end = pack.stat().st_size - id_bytes
    ranks = {oid: rank for rank, oid in enumerate(sorted(oid for _, oid in places))} if rescued else {}
    with pack.open("r+b") as file, index.open("r+b") as offsets:
        for (start, oid), stop in zip(places, [*(offset for offset, _ in places[1:]), end], strict=True):
            if oid in secret:
                file.seek(start)
                file.write(bytes(max(min(stop, end) - start, 0)))
        file.seek(end)
        checksum = file.read()  # git only compares this with the index's
        file.seek(end)
        for oid, data in rescued.items():
            if file.tell() < 2**31:  # a later offset would need the index's table of long ones
                offsets.seek(_INDEX_HEADER + len(places) * (id_bytes + 4) + 4 * ranks[oid])
                offsets.write(file.tell().to_bytes(4))
                file.write(_header(len(data)) + zlib.compress(data))
        file.write(checksum)


def _header(size: int) -> bytes:
    header, size = bytearray([_BLOB << 4 | size & 15]), size >> 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)
