"""Finds the static variables of a shared library, in the formats of Linux, Windows and macOS."""

import struct
from collections.abc import Iterator

_VARIABLES = (b".data", b".bss", b"__DATA")

_Section = tuple[bytes, int, int]  # its name, its offset in the loaded library, and its size


def variable_sections(library: bytes) -> list[tuple[int, int]]:
    """Return the offset and the size of each part of a loaded library that holds variables."""
    read = {b"\x7fE": _elf, b"MZ": _pe, b"\xcf\xfa": _mach_o}[library[:2]]
    sections = read(library)
    return [(at, size) for name, at, size in sections if name.split(b"\0")[0] in _VARIABLES]


def _elf(library: bytes) -> Iterator[_Section]:
    table, step, count, of_names = struct.unpack_from("<Q10xHHH", library, 0x28)
    headers = [struct.unpack_from("<I12xQQQ", library, table + at * step) for at in range(count)]
    names = headers[of_names][2]
    for name, address, _, size in headers:
        yield library[names + name : names + name + 16], address, size


def _pe(library: bytes) -> Iterator[_Section]:
    (header,) = struct.unpack_from("<I", library, 0x3C)
    count, optional_bytes = struct.unpack_from("<6xH12xH", library, header)
    table = header + 24 + optional_bytes
    for at in range(count):
        name, size, address = struct.unpack_from("<8sII", library, table + at * 40)
        yield name, address, size


def _mach_o(library: bytes) -> Iterator[_Section]:
    segment_command, at = 0x19, 32
    for _ in range(struct.unpack_from("<I", library, 16)[0]):
        command, length = struct.unpack_from("<II", library, at)
        if command == segment_command:
            yield struct.unpack_from("<16sQQ", library, at + 8)
        at += length
