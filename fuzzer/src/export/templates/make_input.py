#!/usr/bin/env python3
"""Writes an input of at most BYTES bytes to standard output. It is made of a pattern, whose units are repeated."""

import argparse
import string
import sys

# A pattern has five parts: a prefix, a unit, a middle, a second unit and a suffix.
# A part has literal bytes, and the names of counters.
Pattern = list[list["bytes | str"]]
PATTERN: Pattern = []
COSTLIEST: Pattern = PATTERN
DEFAULT_BYTES = 0


def letters(number: int) -> bytes:
    last = string.ascii_lowercase[number % 26].encode()
    return letters(number // 26) + last if number >= 26 else last


def counter(name: str, number: int, rounds: int, byte_before: bytes) -> bytes:
    if name == "lengthen":
        return byte_before * number
    return {
        "decimal": b"%d" % number,
        "decimal_next": b"%d" % (number + 1),
        "decimal_down": b"%d" % (rounds - number),
        "letters": letters(number),
        "big_endian16": (number % 65536).to_bytes(2, "big"),
        "little_endian16": (number % 65536).to_bytes(2, "little"),
    }[name]


def expand(pattern: Pattern, rounds: int) -> bytes:
    result = bytearray()
    for place, part in enumerate(pattern):
        is_unit = place in (1, 3)
        literals = [piece for piece in part if isinstance(piece, bytes)]
        if len(literals) == len(part):
            result += b"".join(literals) * (rounds if is_unit else 1)
            continue
        for number in range(rounds) if is_unit else [rounds]:
            byte_before = b""
            for piece in part:
                result += piece if isinstance(piece, bytes) else counter(piece, number, rounds, byte_before)
                byte_before = piece[-1:] if isinstance(piece, bytes) else b""
    return bytes(result)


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
