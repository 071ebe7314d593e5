"""Cuts an input into values, with the same results as Atheris's class of this name.

`wayfuzz export` copies this file, so it imports nothing from the package.
"""

import struct
import sys
from collections.abc import Sequence

# A count that takes all the bytes that are left.
ALL_REMAINING = 2**64 - 1

_TO_ASCII = bytes(byte & 127 for byte in range(256))
_SURROGATES = range(0xD800, 0xE000)
_LARGEST = sys.float_info.max
_SMALLEST = sys.float_info.min
# The float for each low value of a first byte.
_SPECIAL_FLOATS = [0.0, -0.0, float("inf"), float("-inf"), float("nan"), 5e-324, -5e-324, _SMALLEST, -_SMALLEST]
_SPECIAL_FLOATS += [_LARGEST, -_LARGEST]
# The bytes that a float takes after that first one.
_FLOAT_BYTES = 9


class FuzzedDataProvider:
    """Gives values from the bytes of an input. Once those run out, it gives zeros and empty values.

    Most values come from the start of what is left. An integer in a range, and a pick from a list, come from its end.
    """

    __slots__ = ("_data", "_end", "_start")

    def __init__(self, data: bytes) -> None:
        self._data = bytes(data)
        self._start = 0
        self._end = len(self._data)

    def remaining_bytes(self) -> int:
        """How many bytes are left."""
        return self._end - self._start

    def buffer(self) -> bytes:
        """The bytes that are left, without using them up."""
        return self._data[self._start : self._end]

    def ConsumeBytes(self, count: int) -> bytes:
        """Up to so many bytes."""
        if count < 0:
            raise TypeError(f"a count cannot be negative, and {count} is")
        start = self._start
        end = start + count
        self._start = end = end if end < self._end else self._end
        return self._data[start:end]

    def ConsumeUnicode(self, count: int) -> str:
        """Up to so many characters, which may be surrogates. A first byte chooses 7, 16 or 21 bits for each."""
        return self._text(count, 0)

    ConsumeString = ConsumeUnicode

    def ConsumeUnicodeNoSurrogates(self, count: int) -> str:
        """The same, but the result can always be encoded."""
        return self._text(count, _SURROGATES.start)

    def _text(self, count: int, surrogate_shift: int) -> str:
        if count == 0 or self._start == self._end:
            return ""
        (form,) = self.ConsumeBytes(1)
        if form & 1:
            return self.ConsumeBytes(count).translate(_TO_ASCII).decode("ascii")
        width, letter = (2, "H") if form & 2 else (4, "I")
        # Atheris multiplies in 64 bits, so a count such as 2**63 takes nothing.
        data = self.ConsumeBytes(count * width & ALL_REMAINING if count > 0 else count)
        points: Sequence[int] = struct.unpack_from(f"<{len(data) // width}{letter}", data)
        if width == 4:
            points = [point & (0x10FFFF if point & 0x100000 else 0xFFFFF) for point in points]
        return "".join([chr(point - surrogate_shift if point in _SURROGATES else point) for point in points])

    def ConsumeBool(self) -> bool:
        """The lowest bit of a byte."""
        return bool(self.ConsumeUInt(1) & 1)

    def ConsumeInt(self, size: int) -> int:
        """A signed integer of so many bytes."""
        return int.from_bytes(self.ConsumeBytes(size), "little", signed=True)

    def ConsumeUInt(self, size: int) -> int:
        """An unsigned integer of so many bytes."""
        return int.from_bytes(self.ConsumeBytes(size), "little")

    def ConsumeIntInRange(self, least: int, most: int) -> int:
        """An integer between two others, or one of those."""
        span = most - least
        if span < 0:
            raise RuntimeError("ConsumeIntInRange: min must be <= max")
        bits = span.bit_length()
        if bits > 64:
            return least + self.ConsumeInt(bits // 8) % (span + 1)
        end = self._end
        self._end = max(self._start, end - (bits + 7) // 8)
        return least + int.from_bytes(self._data[self._end : end], "little") % (span + 1)

    def ConsumeIntList(self, count: int, size: int) -> list[int]:
        return [self.ConsumeInt(size) for _ in range(count)]

    def ConsumeIntListInRange(self, count: int, least: int, most: int) -> list[int]:
        return [self.ConsumeIntInRange(least, most) for _ in range(count)]

    def ConsumeProbability(self) -> float:
        """A float from 0 to 1."""
        return self.ConsumeUInt(8) / 2.0**64

    def ConsumeFloat(self) -> float:
        """Any float, with infinities and NaN."""
        form = self.ConsumeUInt(1)
        if form < len(_SPECIAL_FLOATS):
            self.ConsumeBytes(_FLOAT_BYTES)
            return _SPECIAL_FLOATS[form]
        return self.ConsumeRegularFloat()

    def ConsumeRegularFloat(self) -> float:
        """Any finite float."""
        return self.ConsumeFloatInRange(-_LARGEST, _LARGEST)

    def ConsumeFloatInRange(self, least: float, most: float) -> float:
        """A float between two others."""
        least, most = float(least), float(most)
        if least > most:
            raise RuntimeError("ConsumeFloatInRange: min must be <= max")
        span = most - least
        if least < 0 < most and least + _LARGEST < most:
            # The span is no float, so a bit chooses one half of it.
            span = most / 2 - least / 2
            least += span if self.ConsumeBool() else 0
        return least + span * self.ConsumeProbability()

    def ConsumeProbabilityList(self, count: int) -> list[float]:
        return [self.ConsumeProbability() for _ in range(count)]

    def ConsumeFloatList(self, count: int) -> list[float]:
        return [self.ConsumeFloat() for _ in range(count)]

    def ConsumeRegularFloatList(self, count: int) -> list[float]:
        return [self.ConsumeRegularFloat() for _ in range(count)]

    def ConsumeFloatListInRange(self, count: int, least: float, most: float) -> list[float]:
        return [self.ConsumeFloatInRange(least, most) for _ in range(count)]

    def PickValueInList[T](self, values: Sequence[T]) -> T:
        """One of the values."""
        return values[self.ConsumeIntInRange(0, max(len(values) - 1, 0))]
