#!/usr/bin/env python3
"""Known bombs in Python packages: how soon they are proven, whether a plain Python confirms them, and what `check`
says of a later release."""

import argparse
import json
import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from python_targets import TEXT, Package
from trials import on_each_core

Finding = dict[str, Any]

# A pattern's plain times are taken at two sizes. Above this power of the size, they are not linear.
LEAST_POWER = 1.35
LEAST_TELLING_SECONDS = 0.05
MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Case:
    package: Package
    seconds: int
    # The bombs to find, each with the test for its finding. Without any, no bomb of time may be found.
    wanted: dict[str, Callable[[Finding], bool]]
    later_release: str = ""
    seed: bytes = b""


def is_exponential(finding: Finding) -> bool:
    return finding["order"] == "exponential" and "expression" in finding


def has_nested_brackets(finding: Finding) -> bool:
    units = b"".join(bytes.fromhex(part.get("bytes", "")) for part in finding["pattern"] if part["repeated"])
    return "expression" not in finding and (b"(" in units or b"[" in units)


CASES = {
    "sqlparse": Case(
        Package("sqlparse==0.4.3", "sqlparse", f"sqlparse.parse({TEXT})"),
        60,
        {"quoted strings": is_exponential, "nested brackets": has_nested_brackets},
        "sqlparse==0.4.4",
    ),
    "idna": Case(
        Package("idna==3.6", "idna", f"idna.encode({TEXT})"),
        120,
        {"contextual rules": lambda finding: finding["location"]["function"].startswith("valid_context")},
        "idna==3.7",
    ),
    "python-multipart": Case(
        Package("python-multipart==0.0.6", "multipart.multipart", "multipart.multipart.parse_options_header(data)"),
        60,
        {"quoted strings": is_exponential},
        "python-multipart==0.0.7",
        b'a; b="c"',
    ),
    "json": Case(Package("", "json", "json.loads(data)"), 60, {}),
    "base64": Case(Package("", "base64", "base64.b64decode(data)"), 60, {}),
}


def wayfuzz(package: Package, *arguments: str | Path) -> bytes:
    return subprocess.run(["wayfuzz", *arguments], env=package.variables(), capture_output=True).stdout


def time_bombs(out: Path) -> list[Finding]:
    path = out / "findings.json"
    findings = json.loads(path.read_text())["findings"] if path.exists() else []
    return [finding for finding in findings if "time" in (finding.get("resource"), finding.get("amplifies"))]


def first_finds(case: Case, out: Path) -> dict[str, Finding]:
    matches = {name: [*filter(is_it, time_bombs(out))] for name, is_it in case.wanted.items()}
    return {name: min(found, key=lambda finding: finding["found_s"]) for name, found in matches.items() if found}


def search(case: Case, folder: Path, seed: int) -> None:
    """Fuzzes until all that is wanted has been found, or the time is up."""
    (folder / "seed").write_bytes(case.seed)
    options = ["--domains", "cmp,perf", "--time", str(case.seconds), "--seed", str(seed)]
    options += ["-i", str(folder / "seed")] if case.seed else []
    command = ["wayfuzz", "run", "-o", str(folder / "out"), *options, "--", "python3"]
    harness = case.package.harness("wayfuzz", folder)
    silent = subprocess.DEVNULL
    with subprocess.Popen([*command, harness], env=case.package.variables(), stdout=silent, stderr=silent) as run:
        while run.poll() is None and not (case.wanted and len(first_finds(case, folder / "out")) == len(case.wanted)):
            time.sleep(0.2)
        run.terminate()


def is_linear(package: Package, folder: Path, finding: Finding) -> bool:
    """Whether a plain Python's time keeps in step with the size of a finding's pattern, up to a telling time."""
    step = 1.1 if finding["order"] == "exponential" else 2.0
    size, earlier = finding["input_bytes"] / 2, (0, 0.0)
    while size <= MOST_BYTES:
        path = folder / "expansion"
        length = path.write_bytes(wayfuzz(package, "expand", folder / "out", finding["id"], str(int(size))))
        seconds = min(package.judged("times", [path, path]))
        if earlier[1] >= LEAST_TELLING_SECONDS and length > earlier[0]:
            return math.log(seconds / earlier[1]) / math.log(length / earlier[0]) < LEAST_POWER
        earlier = (length, seconds)
        # An exponential that is gone needs long steps to show what is left.
        size *= step if size < 2 * finding["input_bytes"] else 4
    return True


def print_checks(name: str, case: Case, folder: Path) -> None:
    later = replace(case.package, requirement=case.later_release)
    checked = json.loads(wayfuzz(later, "check", folder / "out", "--json"))["findings"]
    is_fixed = {finding["id"]: finding["fixed"] for finding in checked}
    for finding in (finding for finding in time_bombs(folder / "out") if finding["kind"] == "superlinear"):
        timings = ("linear" if is_linear(it, folder, finding) else "superlinear" for it in (case.package, later))
        place = finding.get("expression", "{function}, line {line}".format(**finding["location"]))
        verdict = "fixed" if is_fixed[finding["id"]] else "still there"
        print(f"  {name}, {place}: {', then '.join(timings)}; on {case.later_release}, check says {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        jobs = [(name, seed) for name in options.cases for seed in range(1, options.trials + 1)]
        folders = {job: Path(tempfile.mkdtemp(dir=scratch)) for job in jobs}
        for name in options.cases:
            CASES[name].package.variables()
        list(on_each_core(lambda job: search(CASES[job[0]], folders[job], job[1]), jobs))
        for name in options.cases:
            case = CASES[name]
            outs = [folder / "out" for job, folder in folders.items() if job[0] == name]
            for bomb in case.wanted:
                times = sorted(finds[bomb]["found_s"] for out in outs if bomb in (finds := first_finds(case, out)))
                print(f"{name}, {bomb}: {len(times)} of {len(outs)}, after {', '.join(f'{it:.1f}' for it in times)} s")
            if case.wanted:
                print_checks(name, case, folders[name, 1])
            else:
                print(f"{name}: no bomb of time in {sum(not time_bombs(out) for out in outs)} of {len(outs)}")


if __name__ == "__main__":
    main()
