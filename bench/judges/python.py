"""Scores the inputs that standard input lists on a plain Python: by the lines of a package that they cover, as
coverage.py counts them, or by the processor time of each."""

import contextlib
import importlib.util
import json
import signal
import sys
import time
from pathlib import Path

import coverage

LONGEST_SECONDS = 10


def give_up(*_: object) -> None:
    raise TimeoutError


def times_of(module: str, call: str, inputs: list[bytes]) -> list[float]:
    names: dict[str, object] = {}
    exec(f"import {module}", names)
    signal.signal(signal.SIGALRM, give_up)
    code = compile(call, "the call", "exec")
    times = []
    for data in inputs:
        signal.alarm(LONGEST_SECONDS)
        began = time.process_time()
        with contextlib.suppress(Exception):
            exec(code, {**names, "data": data})
        times.append(time.process_time() - began)
    signal.alarm(0)
    return times


def lines_of(module: str, call: str, inputs: list[bytes]) -> list[float]:
    package = importlib.util.find_spec(module.partition(".")[0])
    assert package and package.submodule_search_locations
    measurement = coverage.Coverage(data_file=None, source=list(package.submodule_search_locations))
    measurement.start()
    times_of(module, call, inputs)
    measurement.stop()
    analyses = map(measurement.analysis, measurement.get_data().measured_files())
    return [sum(len(statements) - len(missing) for _, statements, missing, _ in analyses)]


def main() -> None:
    task, module, call = sys.argv[1:]
    inputs = [Path(path).read_bytes() for path in sys.stdin.read().splitlines()]
    print(json.dumps({"lines": lines_of, "times": times_of}[task](module, call, inputs)))


if __name__ == "__main__":
    main()
