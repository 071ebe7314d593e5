"""The extension module, whose source is in python/native."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

def declare_domains(names: bytes, /) -> None:
    """Declares the maps of coverage, and of the domains in a list with commas."""

def load_module(tables: bytes, /) -> int:
    """Registers the unit that some JSON describes, and returns its number."""

def new_probe(unit: int, kind: str, edge: int, site: int, has_code_points: bool, constant: object, /) -> object:
    """Makes a probe for an edge of a unit. Only a comparison's uses the last three arguments."""

def call_paused[T](function: Callable[[], T], /) -> T:
    """Calls a function while no probe counts anything."""

def thread_state() -> bytes:
    """The start of CPython's state of this thread."""

def watch_depth(offset: int, /) -> None:
    """Says where that state has the number of frames that may still be entered."""

def watch_heap(is_preloaded: bool, /) -> None:
    """Hooks CPython's allocators."""

def watch_stacks(package: bytes, /) -> tuple[int, int]:
    """Has stacks leave out the frames in a folder. Returns the signal and the descriptor for `faulthandler`."""

def watch_regexes(
    pattern_type: type, describe: Callable[[re.Pattern[Any]], bytes], wrap: Callable[..., object], /
) -> None:
    """Puts the models in front of the methods of patterns. `wrap` is given the result of `finditer` or `scanner`."""

def load_regex(pattern: re.Pattern[Any], /) -> None:
    """Makes a pattern's model now, and not when a run first uses it."""

def is_modelled(pattern: re.Pattern[Any], /) -> bool:
    """Whether a pattern has a model that has always agreed with `re`."""

def next_match(
    step: Callable[[], re.Match[Any] | None],
    is_search: bool,
    pattern: re.Pattern[Any],
    text: object,
    start: int,
    end: int,
    was_empty: bool,
    /,
) -> re.Match[Any] | None:
    """Has the model search or match, and then calls the function with which `re` does the same."""

def fail_run(error: BaseException, /) -> None:
    """Makes an exception of another thread the end of the run, once the harness has returned."""

def fuzz(
    arguments: bytes,
    directory: bytes,
    engine: bytes,
    test: Callable[[bytes], object],
    mutate: Callable[[bytes, int, int], bytes] | None,
    cross_over: Callable[[bytes, bytes, int, int], bytes] | None,
    describe: Callable[[BaseException], tuple[bytes, list[tuple[bytes, int, bytes]]]],
    finish: Callable[[], None],
    /,
) -> NoReturn:
    """Does what the `main` of a harness in C does. The arguments have a zero byte between them."""

def mutate(data: bytes, max_size: int, /) -> bytes:
    """Calls `LLVMFuzzerMutate`."""

def new_map(
    name: str,
    keys: int,
    reducer: int,
    function: Callable[[int, int], int] | None,
    first: int,
    cost: str | None,
    limit: int | None,
    /,
) -> int:
    """Declares an annotation, and returns its number."""

def write_map(number: int, operation: int, key: int, value: int, /) -> None: ...
def read_map(number: int, key: int, /) -> int: ...
def discard_map(number: int, /) -> None: ...
def invalidate() -> None:
    """Marks the run as invalid."""
