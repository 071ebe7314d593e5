#!/usr/bin/env python3
"""Writes an input of at most BYTES bytes to standard output. It is made of a pattern, whose units are repeated."""

import argparse
import string
import sys
import zlib
from typing import Any

# A pattern's parts come once and are repeated in turn: a prefix, a unit, a middle, a second unit and so on.
# A part has literal bytes and marks. A mark is a tuple that starts with its kind.
Pattern = list[list["bytes | tuple[Any, ...]"]]
PATTERN: Pattern = []
COSTLIEST: Pattern = PATTERN
DEFAULT_BYTES = 0


def digits(value: int, base: int) -> list[int]:
    return [*digits(value // base, base), value % base] if value >= base else [value]


def encode(encoding: str, value: int) -> bytes:
    if encoding in ("leb128", "vlq"):
        groups = digits(value, 128)[:: -1 if encoding == "leb128" else 1]
        return bytes([group | 128 for group in groups[:-1]] + groups[-1:])
    if encoding == "ber":
        return bytes([value] if value < 128 else [128 | len(digits(value, 256)), *digits(value, 256)])
    alphabet = {"decimal": string.digits, "hex": string.hexdigits[:16], "letters": string.ascii_lowercase}.get(encoding)
    if alphabet:
        return "".join(alphabet[digit] for digit in digits(value, len(alphabet))).encode()
    bits = int(encoding[2:])
    return (value % (1 << bits)).to_bytes(bits // 8, "big" if encoding.startswith("be") else "little")


def checksum(algorithm: str, data: bytes) -> int:
    if algorithm in ("crc32", "adler32"):
        return zlib.crc32(data) if algorithm == "crc32" else zlib.adler32(data)
    value = {"crc32c": 0xFFFFFFFF, "fnv1a": 0x811C9DC5, "times33": 5381}.get(algorithm, 0)
    factor = {"fnv1a": 0x01000193, "times31": 31, "times33": 33}.get(algorithm, 1)
    for byte in data:
        if algorithm == "crc32c":
            value ^= byte
            for _ in range(8):
                value = value >> 1 ^ (value & 1) * 0x82F63B78
        else:
            value = ((value ^ byte) * factor if algorithm in ("xor", "fnv1a") else value * factor + byte) % (1 << 32)
    return value ^ 0xFFFFFFFF if algorithm == "crc32c" else value


class Writer:
    """Writes an input from its end, so that each length is known. A position is a count of the bytes after it."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.reversed = bytearray()
        # For each span, the ends that no length has paired with, and the marks that its next checksum has so far.
        self.ends: dict[int, list[int]] = {}
        self.marks: dict[int, dict[str, tuple[Any, ...]]] = {}

    def bytes_of(self, mark: tuple[Any, ...], counter: int, byte_before: bytes) -> bytes:
        if mark[0] == "number":
            _, encoding, per_round, per_total, constant, span = mark
            value = per_round * counter + per_total * self.rounds + constant
            if span is not None:
                ends = self.ends.get(span, [0])
                value += len(self.reversed) - (ends.pop() if len(ends) > 1 else ends[0])
            return encode(encoding, value if encoding[2:].isdigit() else max(value, 0))
        if mark[0] == "bits":
            return b"".join(mark[1 + (counter >> bit & 1)] for bit in range(max(self.rounds, 1).bit_length()))
        if mark[0] == "lengthen":
            return byte_before * counter
        return encode(mark[2], 0) if mark[0] == "checksum" else b""

    def write(self, mark: tuple[Any, ...], counter: int, byte_before: bytes) -> None:
        here = len(self.reversed)
        self.reversed += self.bytes_of(mark, counter, byte_before)[::-1]
        if mark[0] not in ("start", "end", "checksum"):
            return
        if mark[0] == "end":
            self.ends.setdefault(mark[-1], []).append(here)
        known = self.marks.setdefault(mark[-1], {})
        known[mark[0]] = (here, *mark[1:])
        if len(known) == 3:
            at, algorithm, encoding, _ = known["checksum"]
            field = encode(
                encoding, checksum(algorithm, bytes(self.reversed[known["end"][0] : known["start"][0]][::-1]))
            )
            self.reversed[at : at + len(field)] = field[::-1]
            known.clear()


def expand(pattern: Pattern, rounds: int) -> bytes:
    writer = Writer(rounds)
    for place, part in reversed(list(enumerate(pattern))):
        counters = range(rounds) if place % 2 else range(rounds, rounds + 1)
        literals = [piece for piece in part if isinstance(piece, bytes)]
        if len(literals) == len(part):
            writer.reversed += b"".join(literals)[::-1] * len(counters)
            continue
        pieces = [(piece, part[index - 1] if index else b"") for index, piece in enumerate(part)][::-1]
        for counter in reversed(counters):
            for piece, before in pieces:
                if isinstance(piece, bytes):
                    writer.reversed += piece[::-1]
                else:
                    writer.write(piece, counter, before[-1:] if isinstance(before, bytes) else b"")
    return bytes(writer.reversed[::-1])


def rounds_in(pattern: Pattern, size: int) -> int:
    """The most rounds that fit in a size, and at least one."""
    fits, too_many = 1, 2
    while too_many <= size and len(expand(pattern, too_many)) <= size:
        fits, too_many = too_many, 2 * too_many
    while too_many - fits > 1:
        middle = (fits + too_many) // 2
        if len(expand(pattern, middle)) <= size:
            fits = middle
        else:
            too_many = middle
    return fits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", metavar="BYTES", type=int, nargs="?", default=DEFAULT_BYTES)
    parser.add_argument("--costliest", action="store_true", help="use the costliest pattern, not the shortest")
    arguments = parser.parse_args()
    pattern = COSTLIEST if arguments.costliest else PATTERN
    sys.stdout.buffer.write(expand(pattern, rounds_in(pattern, arguments.size)))


if __name__ == "__main__":
    main()
