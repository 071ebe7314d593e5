#!/usr/bin/env python3
"""The seconds that compiling a library takes, with wayfuzz's default domains and for libFuzzer."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import builds
from trials import on_each_core

TRIALS = 3


def seconds(library: str, compiler: str | Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        flags = {"CFLAGS": "-O2 -g -fsanitize=fuzzer-no-link", "LIB_FUZZING_ENGINE": "-fsanitize=fuzzer", "JOBS": "1"}
        began = time.monotonic()
        builds.call(
            [builds.BENCH / "targets" / "build", library, Path(scratch, "target")], flags | {"CC": str(compiler)}
        )
        return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", nargs="?", default="sqlite")
    library = parser.parse_args().library
    compilers: list[str | Path] = [builds.wayfuzz() / "wayfuzz-cc", builds.CLANG]
    # The first build would also pay for the download, and for the wrapper's cache.
    builds.call([builds.BENCH / "targets" / "build", library, "--check-harness"], {"CC": str(compilers[0])})
    results = list(on_each_core(lambda compiler: seconds(library, compiler), compilers * TRIALS))
    ours = results[0::2]
    theirs = results[1::2]
    cells = [f"{statistics.median(side):.1f} ({min(side):.1f}–{max(side):.1f})" for side in (ours, theirs)]
    print(f"| Library | wayfuzz-cc | clang, for libFuzzer | Ratio |\n{'| --- ' * 4}|")
    print(f"| `{library}` | {cells[0]} | {cells[1]} | {statistics.median(ours) / statistics.median(theirs):.2f} |")


if __name__ == "__main__":
    main()
