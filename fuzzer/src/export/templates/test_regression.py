"""A regression test for pytest. It fails while the bug is there, and passes once it is fixed.

It runs harness.py in processes of its own, with a stand-in for the fuzzer, so it needs only the code under test.
"""

import contextlib
import json
import resource
import runpy
import subprocess
import sys
import tempfile
import time
import tracemalloc
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

FINDING = ""
# A run is stopped after the first of these, and is too slow after the second.
LONGEST_SECONDS = 0.0
SLOW_SECONDS = 0.0
MEASURES_MEMORY = False
MOST_BYTES = 0
# For a pattern: its first and last rounds, the power of the size by which its cost may grow, and the least cost that
# is more than noise. With a power of zero, the run only has to end well.
SWEEP: tuple[int, int, float, float] | None = None
# For a limit: the name of the harness's map, the limit, and whether the map seeks small values.
LIMIT: tuple[str, int, bool] | None = None

HERE = Path(__file__).resolve().parent


def cost_of(inputs: list[Path]) -> float:
    """Runs inputs in order in a new process. Returns the last one's processor time, or its bytes of memory."""
    command = [sys.executable, __file__, *map(str, inputs)]
    done = subprocess.run(command, capture_output=True, timeout=LONGEST_SECONDS + 10, check=False)
    assert done.returncode == 0, (
        f"finding {FINDING} is still there, or the harness fails in another way. "
        "If a fix refuses the input with this exception, catch that in harness.py.\n"
        f"{done.stderr.decode(errors='replace')[-4000:]}"
    )
    return float(json.loads(done.stdout.splitlines()[-1]))


def size_and_cost(rounds: int) -> tuple[int, float]:
    script = runpy.run_path(str(HERE / "make-input.py"))
    with tempfile.NamedTemporaryFile() as file:
        size = Path(file.name).write_bytes(script["expand"](script["PATTERN"], rounds))
        return size, min(cost_of([Path(file.name)]) for _ in range(2))


def test_the_input_does_no_harm() -> None:
    if SWEEP is None:
        inputs = [*sorted(HERE.glob("earlier-input-*")), HERE / "input"]
        allowed = MOST_BYTES if MEASURES_MEMORY else SLOW_SECONDS
        # A busy machine can slow one run down, so a slow one is repeated.
        assert any(cost_of(inputs) <= allowed for _ in range(3)), f"finding {FINDING} still costs over {allowed}"
        return
    rounds, last_rounds, power, least_telling = SWEEP
    while rounds <= last_rounds:
        size, cost = size_and_cost(rounds)
        if power and cost >= least_telling:
            small_size, small_cost = size_and_cost(rounds // 8)
            allowed_cost = small_cost * (size / small_size) ** power
            assert cost <= allowed_cost, f"{small_size} bytes cost {small_cost}, and {size} cost {cost}"
        if not MEASURES_MEMORY and cost > LONGEST_SECONDS / 10:
            break
        rounds *= 2


class Map:
    """Stands in for a map of wayfuzz's."""

    def __init__(self, name: str, keys: int = 1, *_: object, **__: object) -> None:
        self.keys = keys
        self.values: dict[int, int] = {}
        MAPS[name] = self

    def _write(self, key: object, value: float, combine: Callable[[int, int], int]) -> None:
        index, value = hash(key) % self.keys, int(max(0, min(value, 2**64 - 1)))
        self.values[index] = combine(self.values[index], value) if index in self.values else value

    def set(self, key: object, value: float) -> None:
        self._write(key, value, lambda _, new: new)

    def inc(self, key: object, amount: float = 1) -> None:
        self._write(key, amount, int.__add__)

    def max(self, key: object, value: float) -> None:
        self._write(key, value, max)

    def min(self, key: object, value: float) -> None:
        self._write(key, value, min)

    def bit(self, key: object, bits: int) -> None:
        self._write(key, bits, int.__or__)

    def get(self, key: object) -> int:
        return self.values.get(hash(key) % self.keys, 0)

    def discard(self) -> None:
        self.values.clear()

    __setitem__ = set
    __getitem__ = get


MAPS: dict[str, Map] = {}


def run_inputs(test: Callable[[bytes], object], inputs: list[bytes]) -> float:
    cost = 0.0
    if MEASURES_MEMORY:
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2 * MOST_BYTES, resource.RLIM_INFINITY))
        tracemalloc.start()
    for data in inputs:
        for each in MAPS.values():
            each.discard()
        began = time.process_time()
        test(data)
        cost = tracemalloc.get_traced_memory()[1] if MEASURES_MEMORY else time.process_time() - began
    if LIMIT:
        name, limit, seeks_less = LIMIT
        for value in MAPS[name].values.values():
            assert value >= limit if seeks_less else value <= limit, f"{name} is {value}, past its limit of {limit}"
    return cost


def main() -> None:
    """Runs the harness on the files in the arguments, and prints the cost of the last."""
    inputs = [Path(path).read_bytes() for path in sys.argv[1:]]
    tests: list[Callable[[bytes], object]] = []

    def setup(arguments: list[str], test: Callable[[bytes], object], **_: object) -> list[str]:
        tests.append(test)
        return arguments

    def fuzz() -> None:
        print(f"\n{run_inputs(tests[0], inputs)}", file=sys.__stdout__)
        raise SystemExit

    names: dict[str, Any] = runpy.run_path(str(HERE / "fuzzed_data_provider.py"))
    names |= {"Setup": setup, "Fuzz": fuzz, "Map": Map, "assume": bool, "enabled_hooks": set()}
    names |= {"instrument_func": lambda function: function, "instrument_all": lambda: None}
    names["instrument_imports"] = lambda *_, **__: contextlib.nullcontext()
    sys.modules["wayfuzz"] = sys.modules["atheris"] = stand_in = types.ModuleType("wayfuzz")
    vars(stand_in).update(names)
    sys.argv = [str(HERE / "harness.py")]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
