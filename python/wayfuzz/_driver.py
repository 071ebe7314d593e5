"""`Setup` and `Fuzz`: hands a harness to the runtime."""

import atexit
import contextlib
import faulthandler
import gc
import os
import signal
import struct
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from . import _exceptions, _extensions, _regex, _units
from ._functions import instrument_all, instrument_script, try_to_instrument
from ._runtime import FIRST_DIRECTORY, IS_UNDER_ENGINE, PACKAGE, native

# The flags of code that is a generator, a coroutine or both. A call of such a function runs none of it.
_STARTS_LATER = 0x20 | 0x80 | 0x200

# Atheris has hooks to turn on with `enabled_hooks.add`. What they do is always on here.
enabled_hooks: set[str] = set()


class _Harness(NamedTuple):
    arguments: list[str]
    test: Callable[[bytes], object]
    mutate: Callable[[bytes, int, int], bytes] | None
    cross_over: Callable[[bytes, bytes, int, int], bytes] | None


_harness: _Harness | None = None


def Setup(
    args: Sequence[str],
    test_one_input: Callable[[bytes], object],
    *,
    custom_mutator: Callable[[bytes, int, int], bytes] | None = None,
    custom_crossover: Callable[[bytes, bytes, int, int], bytes] | None = None,
    **atheris_options: object,
) -> list[str]:
    """Names the function that takes each input. Returns the arguments that are not flags of libFuzzer's.

    `args` is usually `sys.argv`. A mutator takes an input, the most bytes that it may return, and a seed. A crossover
    takes two inputs before those.
    """
    global _harness
    if _harness is not None:
        raise RuntimeError("Setup has been called already: call it once")
    if not callable(test_one_input):
        raise TypeError(f"Setup takes the function that tests an input, and {test_one_input!r} is no function")
    if getattr(getattr(test_one_input, "__code__", None), "co_flags", 0) & _STARTS_LATER:
        raise TypeError(
            "a call of the function given to Setup would not run it, since it is async or has a yield: "
            "give a plain function that runs it, as with asyncio.run or list"
        )
    arguments = [word.replace("-atheris_runs=", "-runs=", word.startswith("-atheris_runs=")) for word in args]
    _harness = _Harness(arguments or [sys.executable], test_one_input, custom_mutator, custom_crossover)
    return [word for word in args if not (len(word) > 1 and word[0] == "-" and word[1] != "-")]


def Fuzz() -> NoReturn:
    """Runs inputs for the `wayfuzz` command that has started the script. Otherwise it does what libFuzzer would with
    the arguments. It ends the process."""
    if _harness is None:
        raise RuntimeError("Fuzz needs a function to test: call Setup(sys.argv, function) first")
    atexit.unregister(_warn_of_no_fuzzing)
    if not _units.instrumented and not _extensions.has_instrumented_extension:
        instrument_all()
    try_to_instrument(_harness.test)
    instrument_script(leave_out=(_harness.mutate, _harness.cross_over))
    _extensions.may_restart = False
    engine = b"" if IS_UNDER_ENGINE else _read_engine()
    _regex.watch()
    _watch_depth()
    _watch_threads()
    stack_signal, stack_file = native.watch_stacks(os.fsencode(PACKAGE))
    faulthandler.register(stack_signal, stack_file, all_threads=False)
    # Ctrl-C must end the process, and not be taken for an exception of the target's.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _flush()
    # The collector then leaves alone what imports have made, which saves time and keeps forks small.
    gc.collect()
    gc.freeze()
    native.watch_heap(_extensions.is_preloaded)
    words = b"\0".join(map(os.fsencode, _harness.arguments))
    _, test, mutate, cross_over = _harness
    native.fuzz(words, os.fsencode(FIRST_DIRECTORY), engine, test, mutate, cross_over, _exceptions.describe, _finish)


def Mutate(data: bytes, max_size: int) -> bytes:
    """Returns the mutant that wayfuzz's own mutators make of some bytes. It is for use in a custom mutator."""
    return native.mutate(data, max_size)


def path() -> str:
    """The folder that the package is in."""
    return os.path.dirname(os.path.dirname(PACKAGE))


def _read_engine() -> bytes:
    """The command `wayfuzz`, which a harness that a user has started needs as its engine."""
    # pip puts it in `bin`, beside the `lib` that has the package, or with `--target` beside the package itself.
    folders = [os.path.join(path(), *up, "bin") for up in ([], [os.pardir] * 3)]
    for folder in [*folders, os.path.dirname(sys.executable), *os.get_exec_path()]:
        with contextlib.suppress(OSError), open(os.path.join(folder, "wayfuzz"), "rb") as command:
            if (contents := command.read()).startswith(b"\x7fELF"):
                return contents
    raise SystemExit("the command wayfuzz is not found: install the package again, or put its command on the PATH")


def _watch_depth() -> None:
    """Finds the number in the thread's state that falls by one with each call. Its place differs between releases."""

    def numbers(depth: int) -> tuple[int, ...]:
        return numbers(depth - 1) if depth else tuple(n for (n,) in struct.iter_unpack("i", native.thread_state()))

    calls = 7
    falls = [shallow - deep for shallow, deep in zip(numbers(0), numbers(calls), strict=True)]
    if calls in falls:
        native.watch_depth(falls.index(calls) * struct.calcsize("i"))


def _watch_threads() -> None:
    """Makes a finding of an exception that ends a thread, unless the target has a hook of its own for that."""
    # An earlier import would keep `instrument_imports` from instrumenting it.
    import threading

    def fail_run(ended: threading.ExceptHookArgs) -> None:
        if ended.exc_value is not None and not isinstance(ended.exc_value, SystemExit):
            native.fail_run(ended.exc_value)

    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = fail_run


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _finish() -> None:
    """Lets a tool such as coverage.py save its data, as it would at Python's own exit."""
    atexit._run_exitfuncs()
    _flush()


def _warn_of_no_fuzzing() -> None:
    if IS_UNDER_ENGINE and not hasattr(sys, "last_exc"):
        print("the script has ended without fuzzing: have it call wayfuzz.Setup and wayfuzz.Fuzz", file=sys.stderr)


atexit.register(_warn_of_no_fuzzing)
