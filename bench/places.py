"""The neutral judge of memory errors. It replays inputs on a libFuzzer build with ASan, and names where each fails."""

import os
import re
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import builds

# These are no memory errors.
OTHER_ERRORS = ("stack-overflow", "allocation-size-too-big", "calloc-overflow", "out-of-memory", "requested")
ERROR = re.compile(r"ERROR: AddressSanitizer: (\S+)")
FIRST_STACK = re.compile(r"(?:^ +#\d+ .*\n)+", re.MULTILINE)


@cache
def library_function(program: Path, offset: str) -> str | None:
    """Returns the innermost function at an offset whose source is the library's."""
    lines = builds.call(["llvm-symbolizer-22", f"--obj={program}", offset]).splitlines()
    frames = zip(lines[::2], lines[1::2], strict=False)
    return next((function.split("(")[0] for function, file in frames if "/wayfuzz-targets/" in file), None)


def place_of(target: str, path: Path) -> str | None:
    """Returns the innermost function of the library in the ASan report that an input causes, if it causes one."""
    program = builds.for_libfuzzer(target)
    options = {"ASAN_OPTIONS": "detect_leaks=0:symbolize=0:allocator_may_return_null=1"}
    done = subprocess.run([program, "-timeout=5", path], env=os.environ | options, capture_output=True, check=False)
    report = done.stderr.decode(errors="replace")
    error, stack = ERROR.search(report), FIRST_STACK.search(report)
    if not error or not stack or error[1] in OTHER_ERRORS:
        return None
    offsets = re.findall(rf"{re.escape(program.name)}\+(0x[0-9a-f]+)", stack[0])
    return next(filter(None, (library_function(program, offset) for offset in offsets)), None)


def places(target: str, inputs: Iterable[Path]) -> set[str]:
    """Returns the places of those of a fuzzer's inputs that it saved as crashes."""
    crashes = (path for path in inputs if path.parent.name == "crashes" or path.name.startswith("crash-"))
    return {place for path in crashes if (place := place_of(target, path))}
