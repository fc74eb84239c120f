"""A seccomp filter for the system calls that namespaces do not contain."""

import errno
import socket
import struct
from collections.abc import Iterable

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""The kernel's AUDIT_ARCH values. Each pair of numbers below is in this order."""

_SOCKET, _SOCKETPAIR = (41, 198), (53, 199)
_ABSENT = {
    # The host's keyring is inherited, and the kernel's log is the host's.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "syslog": (103, 116),
    # These could take over the sandbox's first process, whose death is what ends all the others.
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    # These hold memory that belongs to no process, so that no limit would count it.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    # Cells have no need of these large parts of the kernel, and io_uring opens sockets past this filter.
    "io_uring_setup": (425, 425),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
"""Offsets in the kernel's seccomp_data."""
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS, _SOCKET_TYPE = 0x40000000, 0xF


def seccomp_filter(machine: str, network: bool) -> bytes:
    column = list(ARCHITECTURES).index(machine)
    absent = [_step(_RETURN, _FAIL | errno.ENOSYS)]
    # Abstract Unix sockets, such as a desktop's, come with the host's network. Vsock knows no namespace.
    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK, *([] if network else [socket.AF_UNIX])]
    sockets = [_step(_LOAD, _FIRST_ARGUMENT), *_only(families)]
    # One of a pair of datagram sockets can still send to any address.
    connected = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    pairs = [_step(_LOAD, _SECOND_ARGUMENT), _step(_AND, _SOCKET_TYPE), *_only(connected)]
    steps = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, ARCHITECTURES[machine], skip_if_true=1),
        *absent,  # another architecture numbers its calls differently
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
        *absent,
        *(step for numbers in _ABSENT.values() for step in _if_equal(numbers[column], absent)),
        *_if_equal(_SOCKET[column], sockets),
        *(_if_equal(_SOCKETPAIR[column], pairs) if network else ()),
        _step(_RETURN, _ALLOW),
    ]
    return b"".join(steps)


def _only(values: Iterable[int]) -> list[bytes]:
    allowed = [step for value in values for step in _if_equal(value, [_step(_RETURN, _ALLOW)])]
    return [*allowed, _step(_RETURN, _FAIL | errno.EACCES)]


def _if_equal(value: int, steps: list[bytes]) -> list[bytes]:
    return [_step(_IF_EQUAL, value, skip_if_false=len(steps)), *steps]


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)
