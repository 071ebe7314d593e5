"""Gives the extension module a model of each regular expression that a run matches."""

import gc
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from re import _constants, _parser  # type: ignore[attr-defined]
from typing import Any

from . import _units
from ._private import json
from ._regex_program import Program
from ._regex_samples import Samples
from ._runtime import native

# The most characters of an expression that a finding shows.
_LONGEST_SHOWN = 400
# In a verbose expression: an escape or a set, which is kept, or else spaces or a comment.
_VERBOSE_PART = re.compile(r"(\\.|\[\^?\]?(?:\\.|[^]\\])*\])|\s+|#[^\n]*", re.DOTALL)


def _live_patterns() -> list[re.Pattern[Any]]:
    return [pattern for pattern in gc.get_objects() if type(pattern) is re.Pattern]


# These are the standard library's and the package's own.
_earlier_patterns = set(_live_patterns())

# The pattern of an `re.Scanner` has no text. These have one pattern for each list of phrases, and the reverse.
_scanner_patterns: dict[object, re.Pattern[Any]] = {}
_phrases: dict[re.Pattern[Any], Sequence[Any]] = {}
_make_scanner = re.Scanner.__init__  # type: ignore[attr-defined]


def _make_and_note_scanner(scanner: Any, lexicon: Sequence[tuple[Any, object]], flags: int = 0) -> None:  # noqa: ANN401
    _make_scanner(scanner, lexicon, flags)
    phrases = tuple(phrase for phrase, _ in lexicon)
    scanner.scanner = _scanner_patterns.setdefault((phrases, flags), scanner.scanner)
    _phrases[scanner.scanner] = phrases


re.Scanner.__init__ = _make_and_note_scanner  # type: ignore[attr-defined]


def watch() -> None:
    """Starts to model expressions. Those that the target has compiled by now give their words at once."""
    native.watch_regexes(re.Pattern, _describe, _wrapped)
    patterns = _live_patterns()
    _units.constants.update(pattern.pattern for pattern in patterns)
    for pattern in sorted(
        set(patterns) - _earlier_patterns, key=lambda pattern: (repr(pattern.pattern), pattern.flags)
    ):
        native.load_regex(pattern)


def _describe(pattern: re.Pattern[Any]) -> bytes:
    """The JSON of the model's `Description`, or nothing for an expression that has no model."""
    phrases = _phrases.get(pattern, ()) if pattern.pattern is None else [pattern.pattern]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _any_of([_parser.parse(phrase, pattern.flags & ~re.DEBUG) for phrase in phrases])
        program = Program(tree, pattern.flags)
    except (KeyError, ValueError, re.error):
        # It has something that a later release of Python has added, or its phrases are not known.
        return b""
    is_constant = pattern.pattern is None or pattern.pattern in _units.constants
    samples = Samples(tree if is_constant else [], isinstance(phrases[0], bytes))
    description = {
        "text": _shown(phrases, pattern.flags),
        "program": program.instructions,
        "registers": program.registers,
        "shortest": min(tree.getwidth()[0], 2**32),
        "words": list(map(list, samples.words)),
        "repetitions": [(list(before), list(unit)) for before, unit in samples.repetitions],
        "is_constant": is_constant,
    }
    return json.dumps(description).encode()


def _any_of(trees: list[Any]) -> Any:  # noqa: ANN401
    """The tree that tries some in order. It raises `ValueError` if there are none."""
    state = max((tree.state for tree in trees), key=lambda state: state.groups)
    return trees[0] if len(trees) == 1 else _parser.SubPattern(state, [(_constants.BRANCH, (None, trees))])


def _shown(phrases: Sequence[str | bytes], flags: int) -> str:
    """An expression on one line, as it is in the source."""
    texts = (it.decode("ascii", errors="backslashreplace") if isinstance(it, bytes) else it for it in phrases)
    text = "|".join(_VERBOSE_PART.sub(r"\1", text) if flags & re.VERBOSE else text for text in texts)
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"


class _Scanner:
    """Stands for the result of a pattern's `scanner`, so that the model goes only as far as the caller does."""

    def __init__(self, pattern: re.Pattern[Any], text: object, start: int, end: int) -> None:
        self.pattern = pattern
        self._text, self._start, self._end, self._was_empty = text, start, end, False

    def next_match(self, step: Callable[[], re.Match[Any] | None], is_search: bool) -> re.Match[Any] | None:
        match = native.next_match(step, is_search, self.pattern, self._text, self._start, self._end, self._was_empty)
        self._start, self._was_empty = (match.end(), match.start() == match.end()) if match else (self._end, True)
        return match


def _wrapped(result: Any, pattern: re.Pattern[Any], text: object, start: int, end: int) -> object:  # noqa: ANN401
    """What stands for the result of `finditer` or `scanner`."""
    scanner = _Scanner(pattern, text, start, end)
    if isinstance(result, Iterator):
        return iter(partial(scanner.next_match, partial(next, result, None), True), None)
    vars(scanner).update(
        match=partial(scanner.next_match, result.match, False), search=partial(scanner.next_match, result.search, True)
    )
    return scanner
