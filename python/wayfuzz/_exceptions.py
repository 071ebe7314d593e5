"""Describes an exception that a harness has not caught."""

import contextlib
import os
import sys
from types import TracebackType

# ClusterFuzz and the engine look for this line. The type and the text of the exception follow it.
_HEADING = "\n === Uncaught Python exception: ==="
_MOST_FRAMES = 96
_MOST_CAUSES = 8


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
    places = _places(error)
    frames = [(place.tb_frame.f_code, place.tb_lineno or 0) for place in places[: -_MOST_FRAMES - 1 : -1]]
    return _encoded(name), [(_encoded(code.co_filename), line, _encoded(code.co_name)) for code, line in frames]


def _places(error: BaseException) -> list[TracebackType]:
    """The calls that lead to an exception, the outermost first. For `raise ... from cause`, they go on to where the
    cause was raised, since one wrapper may stand for many bugs. The end of a recursion is no such place."""
    places: list[TracebackType] = []
    link: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if link is None or (traceback := link.__traceback__) is None:
            break
        # A cause's traceback starts in the frame that caught it.
        frames = [place.tb_frame for place in places]
        del places[frames.index(traceback.tb_frame) if traceback.tb_frame in frames else len(places) :]
        while traceback is not None:
            places.append(traceback)
            traceback = traceback.tb_next
        link = None if isinstance(link.__cause__, RecursionError) else link.__cause__
    return places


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
