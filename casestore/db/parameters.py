"""Query parameters that are already in Postgres's binary format."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from psycopg.adapt import AdaptersMap, Dumper
from psycopg.pq import Format

INT2, INT4, TEXT, FLOAT4, FLOAT8 = 21, 23, 25, 700, 701
INT4_ARRAY, TEXT_ARRAY, FLOAT4_ARRAY, FLOAT8_ARRAY = 1007, 1009, 1021, 1022


class TypeIds(NamedTuple):
    """The type numbers that differ between databases. A binary array must name its elements'."""

    vector: int
    sparsevec: int
    case: int


class Encoded(bytes):
    """A binary value whose type the server takes from the function that it is passed to."""


class _EncodedDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: Encoded) -> bytes:
        return obj


def register_dumpers(adapters: AdaptersMap) -> None:
    adapters.register_dumper(Encoded, _EncodedDumper)


def array_header(element_type: int, length: int) -> bytes:
    return struct.pack(">5i", 1, 0, element_type, length, 1)


def encoded_array(element_type: int, elements: Sequence[bytes | None]) -> Encoded:
    parts = [array_header(element_type, len(elements))]
    for element in elements:
        parts += [b"\xff" * 4] if element is None else [len(element).to_bytes(4), element]
    return Encoded(b"".join(parts))


def text_array(texts: Sequence[str | None]) -> Encoded:
    return encoded_array(TEXT, [None if text is None else text.encode() for text in texts])
