"""Python packages to fuzz, their harnesses, and the environments that have them."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import builds

PYTHON_VERSION = "3.12"
TOOLS = ("atheris==3.1.0", "coverage")
TEXT = 'data.decode("utf-8", "replace")'
HARNESS = """import contextlib, sys, {fuzzer} as atheris
with atheris.instrument_imports(): import {module}
def test(data):
    with contextlib.suppress({expected}): {call}
atheris.Setup(sys.argv, test); atheris.Fuzz()
"""


@dataclass(frozen=True)
class Package:
    """A release of a package, and the call of it that is fuzzed. One from the standard library has no requirement."""

    requirement: str
    module: str
    call: str
    # The exceptions that are its answer to a bad input.
    expected: str = "Exception"

    def harness(self, fuzzer: str, folder: Path) -> Path:
        path = folder / "harness.py"
        path.write_text(HARNESS.format(fuzzer=fuzzer, module=self.module, expected=self.expected, call=self.call))
        return path

    def variables(self) -> dict[str, str]:
        """The environment in which `python3` and `wayfuzz` have this release."""
        folder = builds.WORK / "python" / "packages" / self.requirement
        if self.requirement and not folder.exists():
            builds.call([commands() / "pip", "install", "--target", folder, self.requirement])
        return {**os.environ, "PYTHONPATH": str(folder), "PATH": f"{commands()}:{os.environ['PATH']}"}

    def judged(self, task: str, inputs: list[Path]) -> list[float]:
        """What judges/python.py says of some inputs, in a process that has no fuzzer."""
        judge: list[str | Path] = [
            commands() / "python3",
            builds.BENCH / "judges" / "python.py",
            task,
            self.module,
            self.call,
        ]
        listed = "\n".join(map(str, inputs))
        done = subprocess.run(judge, input=listed, env=self.variables(), text=True, capture_output=True, check=True)
        figures: list[float] = json.loads(done.stdout.splitlines()[-1])
        return figures


@cache
def commands() -> Path:
    """The `bin` of an environment with Atheris and the checkout's wheel. `WAYFUZZ_PYTHON` may name one that has both."""
    if given := os.environ.get("WAYFUZZ_PYTHON"):
        return Path(given).parent
    root = builds.WORK / "python" / "environment"
    if not root.exists():
        builds.call(["micromamba", "create", "-y", "-p", root, "-c", "conda-forge", f"python={PYTHON_VERSION}", "pip"])
    print("building the wheel", file=sys.stderr)
    builds.call([root / "bin" / "pip", "install", *TOOLS, builds.BENCH.parent / "python"])
    return root / "bin"
