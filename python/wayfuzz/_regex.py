"""Gives the extension module a model of each regular expression that a run matches."""

import gc
import re
import warnings
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from . import _units
from ._private import json
from ._regex_program import Program
from ._regex_samples import Samples
from ._runtime import native

# The most characters of an expression that a finding shows.
_LONGEST_SHOWN = 400


def _live_patterns() -> list[re.Pattern[Any]]:
    return [pattern for pattern in gc.get_objects() if type(pattern) is re.Pattern]


# These are the standard library's and the package's own.
_earlier_patterns = set(_live_patterns())


def watch() -> None:
    """Starts to model expressions. Those that the target has compiled by now give their words at once."""
    native.watch_regexes(re.Pattern, _describe, _each_match)
    patterns = _live_patterns()
    _units.constants.update(pattern.pattern for pattern in patterns)
    for pattern in sorted(
        set(patterns) - _earlier_patterns, key=lambda pattern: (repr(pattern.pattern), pattern.flags)
    ):
        native.load_regex(pattern)


def _describe(pattern: re.Pattern[Any]) -> bytes:
    """The JSON of the model's `Description`, or nothing for an expression that has no model."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _parser.parse(pattern.pattern, pattern.flags & ~re.DEBUG)
        program = Program(tree, pattern.flags)
    except (KeyError, TypeError, re.error):
        # It has something that a later release of Python has added, or is a `Scanner`'s and has no text.
        return b""
    is_constant = pattern.pattern in _units.constants
    samples = Samples(tree if is_constant else [], isinstance(pattern.pattern, bytes))
    description = {
        "text": _shown(pattern.pattern),
        "program": program.instructions,
        "registers": program.registers,
        "shortest": min(tree.getwidth()[0], 2**32),
        "words": list(map(list, samples.words)),
        "repetitions": [(list(before), list(unit)) for before, unit in samples.repetitions],
        "is_constant": is_constant,
    }
    return json.dumps(description).encode()


def _shown(expression: str | bytes) -> str:
    """An expression on one line, as it is in the source."""
    text = expression.decode("ascii", errors="backslashreplace") if isinstance(expression, bytes) else expression
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"


def _each_match(
    matches: Iterator[re.Match[Any]], pattern: re.Pattern[Any], text: object, start: int, end: int
) -> Iterator[re.Match[Any]]:
    """Stands for the iterator of `finditer`, so that the model searches only as far as the caller does."""
    was_empty = False
    while match := native.next_match(matches, pattern, text, start, end, was_empty):
        start, was_empty = match.end(), match.start() == match.end()
        yield match
