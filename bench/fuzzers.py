"""Runs one fuzzer for one trial, on one core, and says what it left."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import builds

# How long a fuzzer may overrun its time limit before the benchmark gives up.
GRACE_SECONDS = 120
# The exit codes of a campaign that ran to its end, without findings or with them.
WAYFUZZ_FINISHED = (0, 1)
# The old releases leak. Naming a report's frames would cost the peers that restart after each crash most of their time.
ASAN_OPTIONS = "detect_leaks=0:symbolize=0:allocator_may_return_null=1"


@dataclass(frozen=True)
class Trial:
    """The folders, limits, seed and cores of one run of one fuzzer."""

    folder: Path
    seeds: Path
    seconds: float
    # `None` leaves it to the fuzzer.
    max_len: int | None
    seed: int
    cores: Sequence[int]
    dictionary: Path | None = None

    def options(self, max_len: str, dictionary: str) -> list[str]:
        """Returns the options for the length limit and the dictionary, from a fuzzer's forms of them."""
        given = ((max_len, self.max_len), (dictionary, self.dictionary))
        return [word.format(value) for form, value in given if value for word in form.split()]

    def pinned(self, command: Sequence[object]) -> list[str]:
        """Returns the command, pinned so that the fuzzer and its target share the trial's cores."""
        return ["taskset", "-c", ",".join(map(str, self.cores)), *map(str, command)]

    def run(self, command: Sequence[object], variables: Mapping[str, str] = {}, exit_codes: Sequence[int] = ()) -> str:
        """Runs a command, and returns what it printed. If `exit_codes` are given, any other ends the benchmark."""
        pinned = self.pinned(command)
        timeout = self.seconds + GRACE_SECONDS
        environment = {**os.environ, "ASAN_OPTIONS": ASAN_OPTIONS, **variables}
        done = subprocess.run(
            pinned, cwd=self.folder.parent, env=environment, capture_output=True, timeout=timeout, check=False
        )
        log = (done.stdout + done.stderr).decode(errors="replace")
        if exit_codes and done.returncode not in exit_codes:
            raise SystemExit(f"{' '.join(pinned)} failed with exit code {done.returncode}:\n{log}")
        return log


@dataclass(frozen=True)
class Result:
    """The inputs that a fuzzer kept in a trial, its speed, and what wayfuzz printed."""

    inputs: list[Path]
    runs_per_second: float
    log: str = ""


Fuzzer = Callable[[Trial], Result]


def kept_in(campaign: Path) -> list[Path]:
    """Lists the inputs in any fuzzer's folder."""
    names = ("queue", "crashes", "hangs", "ooms", "corpus", "artifacts")
    paths = (path for root in (campaign, campaign / "default") for name in names for path in root.glob(f"{name}/*"))
    return [path for path in paths if path.is_file() and path.suffix != ".txt" and not path.name.startswith(".")]


def wayfuzz(target: str, domains: str, *options: str, without: str | None = None) -> Fuzzer:
    program = builds.for_wayfuzz(target, domains)
    patch = ("--diff", f"{program}.patch") if "diff" in domains else ()
    return wayfuzz_on(program, *options, *patch, without=without)


def wayfuzz_on(program: Path, *options: str, without: str | None = None, arguments: Sequence[str] = ()) -> Fuzzer:
    commands = builds.ablatable() if without else builds.wayfuzz()
    return wayfuzz_from(commands, program, *options, without=without, arguments=arguments)


def wayfuzz_from(
    commands: Path, program: Path, *options: str, without: str | None = None, arguments: Sequence[str] = ()
) -> Fuzzer:
    """Returns a fuzzer that runs the wayfuzz in the folder `commands`. `without` is a technique to leave out."""
    engine = commands / "wayfuzz"

    def fuzz(trial: Trial) -> Result:
        limits = ["--time", trial.seconds, "--seed", trial.seed, *trial.options("--max-len {}", "-x {}"), *options]
        command = [engine, "run", "-i", trial.seeds, "-o", trial.folder, *limits, "--", program, *arguments]
        log = trial.run(command, {"WAYFUZZ_WITHOUT": without} if without else {}, WAYFUZZ_FINISHED)
        stats = json.loads((trial.folder / "stats.json").read_text())
        return Result(kept_in(trial.folder), stats["execs"] / stats["elapsed_s"], log)

    return fuzz


def make_libfuzzer_folders(trial: Trial) -> tuple[Path, Path]:
    corpus, artifacts = trial.folder / "corpus", trial.folder / "artifacts"
    corpus.mkdir()
    artifacts.mkdir()
    return corpus, artifacts


def libfuzzer(target: str, *flags: str) -> Fuzzer:
    return libfuzzer_on(builds.for_libfuzzer(target), *flags)


def libfuzzer_on(program: Path, *flags: str) -> Fuzzer:
    def fuzz(trial: Trial) -> Result:
        corpus, artifacts = make_libfuzzer_folders(trial)
        began = time.monotonic()
        runs = 0
        restarts = 0
        # It stops at its first finding, so it is restarted on its corpus until the time is up.
        while (left := round(trial.seconds - (time.monotonic() - began))) > 0:
            limits = [f"-max_total_time={left}", f"-seed={trial.seed + 1000 * restarts}"]
            limits += trial.options("-max_len={}", "-dict={}")
            output = [f"-artifact_prefix={artifacts}/", "-print_final_stats=1", "-verbosity=0"]
            log = trial.run([program, corpus, trial.seeds, *limits, "-timeout=1", *output, *flags])
            runs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
            restarts += 1
            if not runs:
                raise SystemExit(f"{program} ran nothing:\n{log}")
        return Result(kept_in(trial.folder), runs / (time.monotonic() - began))

    return fuzz


def afl(target: str, cmplog: bool, *options: str) -> Fuzzer:
    return afl_on(
        builds.for_afl(target, cmplog=False), builds.for_afl(target, cmplog=True) if cmplog else None, *options
    )


def afl_on(program: Path, cmplog_program: Path | None, *options: str) -> Fuzzer:
    helper: list[object] = ["-c", cmplog_program, "-l", "2AT"] if cmplog_program else []

    def fuzz(trial: Trial) -> Result:
        quiet = ["AFL_NO_AFFINITY", "AFL_NO_UI", "AFL_SKIP_CPUFREQ", "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES"]
        limits = ["-V", trial.seconds, "-s", trial.seed, *trial.options("-G {}", "-x {}"), *options]
        command = [builds.afl() / "afl-fuzz", "-i", trial.seeds, "-o", trial.folder, *limits, *helper, "--", program]
        # It refuses ASan's options unless they have the first of these, and chooses the second itself if it is given none.
        asan = f"abort_on_error=1:malloc_context_size=0:{ASAN_OPTIONS}"
        trial.run(command, dict.fromkeys(quiet, "1") | {"ASAN_OPTIONS": asan})
        rows = (trial.folder / "default" / "fuzzer_stats").read_text().splitlines()
        stats = {name.strip(): value for name, _, value in (row.partition(":") for row in rows)}
        return Result(kept_in(trial.folder), float(stats["execs_per_sec"]))

    return fuzz


def libafl(target: str) -> Fuzzer:
    program = builds.for_libafl(target)

    def fuzz(trial: Trial) -> Result:
        corpus, artifacts = make_libfuzzer_folders(trial)
        # It has no limit on time or length, and leaves System V segments. Its namespaces take those with them.
        contained = ["unshare", "--map-current-user", "--ipc", "--pid", "--kill-child"]
        flags = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1", "-timeout=1"]
        flags += [f"-artifact_prefix={artifacts}/", *([f"-dict={trial.dictionary}"] if trial.dictionary else [])]
        # It goes on only after a crash that ends in a signal.
        asan = {"ASAN_OPTIONS": f"abort_on_error=1:{ASAN_OPTIONS}"}
        began = time.monotonic()
        runs = 0
        # Now and then it ends on an error of its own, so it is restarted on its corpus until the time is up.
        while (left := round(trial.seconds - (time.monotonic() - began))) > 0:
            log = trial.run(["timeout", "-sKILL", left, *contained, program, corpus, trial.seeds, *flags], asan)
            runs += max(map(int, re.findall(r"executions: (\d+)", log)), default=0)
            if not runs:
                raise SystemExit(f"{program} ran nothing:\n{log}")
        return Result([*kept_in(trial.folder), *trial.seeds.iterdir()], runs / trial.seconds)

    return fuzz


PEERS: dict[str, Callable[[str], Fuzzer]] = {
    "libFuzzer": libfuzzer,
    "libFuzzer, any length": lambda target: libfuzzer(target, "-len_control=0"),
    "libFuzzer, value profile": lambda target: libfuzzer(target, "-len_control=0", "-use_value_profile=1"),
    "LibAFL": libafl,
    "AFL++": lambda target: afl(target, cmplog=False),
    "AFL++, cmplog": lambda target: afl(target, cmplog=True),
}
