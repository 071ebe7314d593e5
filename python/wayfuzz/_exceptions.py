"""Describes an exception that a harness has not caught."""

import contextlib
import os
import sys

# ClusterFuzz and the engine look for this line. The type and the text of the exception follow it.
_HEADING = "\n === Uncaught Python exception: ==="
_MOST_FRAMES = 96


def _is_output_read() -> bool:
    try:
        return not os.path.samestat(os.fstat(2), os.stat(os.devnull))
    except OSError:
        return False


def _type_name(error: BaseException) -> str:
    """The name that a traceback has."""
    kind = type(error)
    return (
        kind.__qualname__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__qualname__}"
    )


def describe(error: BaseException) -> tuple[bytes, list[tuple[bytes, int, bytes]]]:
    """Prints an exception, unless nobody would see that. Returns its type, and its frames with the innermost first."""
    name = "".join(_type_name(error).split())
    if _is_output_read():
        _print(error, name)
    places = []
    traceback = error.__traceback__
    while traceback is not None:
        places.append(traceback)
        traceback = traceback.tb_next
    frames = [(place.tb_frame.f_code, place.tb_lineno or 0) for place in places[: -_MOST_FRAMES - 1 : -1]]
    return _encoded(name), [(_encoded(code.co_filename), line, _encoded(code.co_name)) for code, line in frames]


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _print(error: BaseException, name: str) -> None:
    text = ""
    # The exception's own `__str__` may fail, and the target may have closed or replaced its output.
    with contextlib.suppress(Exception):
        text = str(error).strip()
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    with contextlib.suppress(Exception), contextlib.redirect_stderr(sys.__stderr__):
        print(f"{_HEADING}\n{name}: {text}", file=sys.stderr)
        sys.__excepthook__(type(error), error, error.__traceback__)
        sys.stderr.flush()
