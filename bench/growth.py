#!/usr/bin/env python3
"""How soon `cmp,perf` proves the known complexity bombs, and whether the neutral judges agree with each finding."""

import argparse
import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import builds
from fuzzers import Trial
from trials import Work, on_each_core, trial_of

DOMAINS = "cmp,perf"
# The judge's figure has to grow by this much for four times the size.
SUPERLINEAR = 4**1.3

Finding = dict[str, Any]


@dataclass(frozen=True)
class Goal:
    work: Work
    wanted: str
    is_met: Callable[[Sequence[Finding]], bool]
    # Later findings could spoil the result, or be false alarms.
    runs_to_the_end: bool = False
    fixed_in: str | None = None


def functions(bombs: Sequence[Finding]) -> set[str]:
    return {bomb["location"]["function"] for bomb in bombs}


def has_order(order: object) -> Callable[[Sequence[Finding]], bool]:
    return lambda bombs: any(bomb.get("order") == order for bomb in bombs)


def has_eight_functions(bombs: Sequence[Finding]) -> bool:
    return len(functions([bomb for bomb in bombs if bomb.get("resource") == "time"])) >= 8


def has_one_bracket(bombs: Sequence[Finding]) -> bool:
    brackets = [[{"bytes": byte, "repeated": True}] for byte in (b"[".hex(), b"{".hex())]
    return len([bomb for bomb in bombs if bomb["pattern"] in brackets and bomb.get("order") == 2]) == 1


def within(target: str, seconds: int, seed_file: str | None = None) -> Work:
    return Work(target, "", seconds, 4096, seed_file=seed_file)


GOALS = [
    Goal(within("cmark", 30), "eight functions", has_eight_functions, True, "cmark-fixed"),
    Goal(within("yaml", 10), "one finding whose unit is a bracket", has_one_bracket, True),
    Goal(within("expat", 30, "dtd.xml"), "`defineAttribute`", lambda bombs: "defineAttribute" in functions(bombs)),
    Goal(within("expat", 120, "dtd.xml"), "exponential", has_order("exponential")),
    Goal(within("expat", 300), "any bomb", bool),
    Goal(within("brackets", 10), "order 2", has_order(2)),
    Goal(within("glob", 30), "exponential", has_order("exponential")),
    *(Goal(within(target, 60), "no bomb", lambda bombs: not bombs, True) for target in ("msort", "zlib", "zstd")),
]


def bombs_in(trial: Trial) -> list[Finding]:
    """Returns the findings of growth and of amplification, in the order in which they were found."""
    path = trial.folder / "findings.json"
    findings = json.loads(path.read_text())["findings"] if path.exists() else []
    return sorted((found for found in findings if "pattern" in found), key=lambda found: found["found_s"])


def search(goal: Goal, trial: Trial) -> list[Finding]:
    seeds = ["-i", trial.seeds] if goal.work.seed_file else []
    options = ["-o", trial.folder, *seeds, "--time", trial.seconds, "--seed", trial.seed]
    command = [builds.wayfuzz() / "wayfuzz", "run", *options, "--", builds.for_wayfuzz(goal.work.target, DOMAINS)]
    with subprocess.Popen(trial.pinned(command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as fuzzer:
        while fuzzer.poll() is None:
            time.sleep(0.25)
            if not goal.runs_to_the_end and goal.is_met(bombs_in(trial)):
                fuzzer.terminate()
                fuzzer.wait()
    if fuzzer.returncode not in (0, 1):
        raise SystemExit(f"wayfuzz failed on {goal.work.target}")
    return bombs_in(trial)


def judged_growth(target: str, trial: Trial, bomb: Finding) -> float:
    """Returns how much the judge's cost grows from a quarter of the proof's last size to that size."""

    def costs(size: int) -> list[float]:
        expansion = trial.seeds / "expansion"
        command = [builds.wayfuzz() / "wayfuzz", "expand", trial.folder, bomb["id"], str(size)]
        expansion.write_bytes(subprocess.check_output(command))
        verdict = builds.call([builds.judge(target), expansion])
        if builds.is_puzzle(target):
            return [float(verdict.split()[0])]
        return [json.loads(verdict)[measure] for measure in ("hottest", "scanned")]

    size = bomb["input_bytes"]
    return max(large / max(small, 1) for small, large in zip(costs(size // 4), costs(size), strict=True))


def check_verdicts(fixed_in: str, trial: Trial, bombs: Sequence[Finding]) -> list[bool]:
    """Returns, for each bomb, whether `check` calls it fixed just when the judge finds it linear."""
    program = builds.for_wayfuzz(fixed_in, DOMAINS)
    command = trial.pinned([builds.wayfuzz() / "wayfuzz", "check", trial.folder, "--json", "--", program])
    checked = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)["findings"]
    fixed = {finding["id"] for finding in checked if finding["fixed"]}
    return [(bomb["id"] in fixed) == (judged_growth(fixed_in, trial, bomb) < SUPERLINEAR) for bomb in bombs]


def seconds_to_meet(goal: Goal, bombs: Sequence[Finding]) -> float:
    if not goal.is_met(bombs):
        return math.inf
    count = next(count for count in range(len(bombs) + 1) if goal.is_met(bombs[:count]))
    return float(bombs[count - 1]["found_s"]) if count else 0


def spread(seconds: Sequence[float]) -> str:
    text = f"{statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})".replace("inf", "never")
    return text if any(0 < each < math.inf for each in seconds) else ""


def tally(verdicts: Sequence[bool]) -> str:
    return f"{sum(verdicts)} of {len(verdicts)}" if verdicts else ""


@dataclass(frozen=True)
class Outcome:
    met: float
    first: float
    agreed: list[bool]
    checked: list[bool]


def attempt(goal: Goal, seed: int) -> Outcome:
    with trial_of(goal.work, seed) as trial:
        bombs = search(goal, trial)
        slow = [bomb for bomb in bombs if bomb.get("resource") == "time"]
        return Outcome(
            seconds_to_meet(goal, bombs),
            bombs[0]["found_s"] if bombs else math.inf,
            [judged_growth(goal.work.target, trial, bomb) >= SUPERLINEAR for bomb in slow],
            check_verdicts(goal.fixed_in, trial, slow) if goal.fixed_in else [],
        )


def measure(goal: Goal, trials: int) -> None:
    work = goal.work
    for target in filter(None, (work.target, goal.fixed_in)):
        builds.for_wayfuzz(target, DOMAINS)
        builds.judge(target)
    outcomes = list(on_each_core(lambda seed: attempt(goal, seed), range(1, trials + 1)))
    met = [outcome.met for outcome in outcomes]
    first = [outcome.first for outcome in outcomes]
    agreed = [verdict for outcome in outcomes for verdict in outcome.agreed]
    checked = [verdict for outcome in outcomes for verdict in outcome.checked]
    label = f"`{work.target}`, {work.seconds} s" + (f", from `{work.seed_file}`" if work.seed_file else "")
    reached = tally([seconds < math.inf for seconds in met])
    cells = [label, goal.wanted, reached, spread(met), spread(first), tally(agreed), tally(checked)]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="such as cmark or glob (default: all)")
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.targets) - {goal.work.target for goal in GOALS}:
        parser.error(f"no benchmark is called {unknown.pop()}")
    print("| Work | Wanted | Trials | Seconds to it | To the first bomb | The judge agrees | `check` agrees |")
    print("| --- " * 7 + "|")
    for goal in GOALS:
        if goal.work.target in options.targets or not options.targets:
            measure(goal, options.trials)


if __name__ == "__main__":
    main()
