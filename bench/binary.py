#!/usr/bin/env python3
"""What `--binary` reaches and costs on programs with no source, and whether they behave as they do without it."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import builds
import fuzzers
from fuzzers import Fuzzer
from trials import Work, judged, median_and_range, on_each_core, trial_of

LIBRARIES = ("expat", "png", "cmark")
READER = builds.BENCH / "targets" / "read_input.c"
SPEED_SECONDS = 5
COMPARED_INPUTS = 1000
END_MARK = b"\n<<end of a run>>"
# Each of Debian's programs, with its libraries and a seed.
PROGRAMS: dict[str, tuple[tuple[str, ...], str]] = {
    "gzip -d": ((), "seq 300 | gzip"),
    "file -": (("libmagic",), "head -c 600 /bin/true"),
    "jq .": (("libjq",), """echo '{"a": [1, 2.5e3, null, true], "b": {"c": "d\\\\u00e9"}}'"""),
    "readelf -a /dev/stdin": ((), "cat $(cc -print-file-name=crt1.o)"),
}


def stripped(library: str) -> Path:
    flags = "-O2 -fno-sanitize=address"
    return builds.build(library, "stripped", builds.CLANG, flags, f"{READER} -s")


def afl_on_main(library: str, cmplog: bool) -> Fuzzer:
    compiler = builds.afl() / "afl-clang-fast"
    program = builds.build(library, "afl-main", compiler, "", str(READER))
    helper = (
        builds.build(library, "afl-main-cmplog", compiler, "", str(READER), AFL_LLVM_CMPLOG="1") if cmplog else None
    )
    return fuzzers.afl_on(program, helper)


def race(library: str, options: argparse.Namespace) -> None:
    """Prints a row of edges, and of the speed after them beside that of the unprobed program on the same corpus."""
    work = Work(library, "edges", options.seconds, None, seed_set=library)
    program = stripped(library)
    unprobed = fuzzers.wayfuzz_on(program, "--binary", "--no-coverage", "--domains=")
    peers = {"AFL++": afl_on_main(library, False), "AFL++, cmplog": afl_on_main(library, True)}
    builds.judge(library)
    builds.seeds(library)

    def score(job: tuple[str, int]) -> tuple[float, float]:
        name, seed = job
        with trial_of(work, seed) as trial:
            if name in peers:
                return judged(work, peers[name](trial).inputs), 0
            inputs, speed = search_and_go_on(program, trial)
            plain = replace(
                trial, folder=trial.folder.with_name("plain"), seconds=SPEED_SECONDS, seeds=trial.folder / "queue"
            )
            return judged(work, inputs), speed / unprobed(plain).runs_per_second

    trials = {"wayfuzz": options.trials, "AFL++": options.trials, "AFL++, cmplog": options.cmplog_trials}
    jobs = [(name, seed) for seed in range(1, options.trials + 1) for name in trials if seed <= trials[name]]
    results = list(zip(jobs, on_each_core(score, jobs), strict=True))
    edges = {name: [result[0] for job, result in results if job[0] == name] for name in trials if trials[name]}
    speeds = [result[1] for job, result in results if job[0] == "wayfuzz"]
    ratio = statistics.median(edges["wayfuzz"]) / max(statistics.median(edges[name]) for name in edges if name in peers)
    speed = f"{statistics.median(speeds):.2f} ({min(speeds):.2f}–{max(speeds):.2f})"
    print(f"| `{library}` | {' | '.join(map(median_and_range, edges.values()))} | {ratio:.2f} | {speed} |", flush=True)


def search_and_go_on(program: Path, trial: fuzzers.Trial) -> tuple[list[Path], float]:
    """Returns a copy of the inputs that a search has at the trial's end, and its runs per second just after that."""
    limits = ["--time", trial.seconds + SPEED_SECONDS, "--seed", trial.seed, "-i", trial.seeds, "-o", trial.folder]
    command = trial.pinned([builds.wayfuzz() / "wayfuzz", "run", "--binary", *limits, "--", program])
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        time.sleep(trial.seconds)
        before = json.loads((trial.folder / "stats.json").read_text())
        copy = trial.folder.with_name("copy")
        subprocess.run(["cp", "-r", trial.folder, copy], capture_output=True, check=False)
    after = json.loads((trial.folder / "stats.json").read_text())
    return fuzzers.kept_in(copy), (after["execs"] - before["execs"]) / (after["elapsed_s"] - before["elapsed_s"])


def recorded_runs(records: Path) -> list[tuple[bytes, int, bytes]]:
    """Returns each run's input, exit code and output."""
    runs = []
    rest = records.read_bytes()
    while END_MARK in rest:
        output, _, rest = rest.partition(END_MARK)
        figures, _, rest = rest.partition(b"\n")
        code, size = map(int, figures.split())
        runs.append((rest[:size], code, output))
        rest = rest[size:]
    return runs


def compare_behaviour(command: str) -> None:
    """Records all runs of a short campaign, which have every kind of probe, and repeats them on the plain program."""
    modules, make_seed = PROGRAMS[command]
    words = command.split()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        folder = Path(scratch)
        builds.call([builds.CLANG, "-O2", "-shared", "-fPIC", READER.with_name("record_runs.c"), "-o", folder / "r.so"])
        (folder / "seed").write_bytes(subprocess.check_output(make_seed, shell=True))
        program = os.path.realpath(shutil.which(words[0]) or words[0])
        recording = os.environ | {"LD_PRELOAD": f"{folder}/r.so", "RECORDED_PROGRAM": program}
        search = ["--seed", "1", "--runs", str(2 * COMPARED_INPUTS), "--time", "120", "-i", "seed", "-o", "out"]
        probed = [
            str(builds.wayfuzz() / "wayfuzz"),
            "run",
            "--binary",
            *(f"--module={name}" for name in modules),
            *search,
        ]
        variables = recording | {"RUN_RECORDS": f"{folder}/probed"}
        subprocess.run([*probed, "--", *words], cwd=folder, env=variables, capture_output=True, check=False)
        runs = recorded_runs(folder / "probed")
        inputs = sorted({data for data, _, _ in runs})
        inputs = random.Random(1).sample(inputs, min(len(inputs), COMPARED_INPUTS))
        for data in inputs:
            (folder / "input").write_bytes(data)
            with (folder / "input").open() as standard_input:
                variables = recording | {"RUN_RECORDS": f"{folder}/plain"}
                subprocess.run(words, stdin=standard_input, env=variables, stderr=subprocess.DEVNULL, check=False)
        plain = {data: result for data, *result in recorded_runs(folder / "plain")}
        compared = [[code, output] == plain[data] for data, code, output in runs if data in plain]
        print(f"| `{command}` | {len(plain):,} | {len(compared):,} | {compared.count(False)} |", flush=True)


def first_crashes(options: argparse.Namespace) -> None:
    program = stripped("stb_image")
    work = Work("stb_image", "edges", options.seconds, None, seed_set="stb_image")
    fuzzer = fuzzers.wayfuzz_on(program, "--binary")

    def crashes(seed: int) -> str:
        with trial_of(work, seed) as trial:
            fuzzer(trial)
            findings = json.loads((trial.folder / "findings.json").read_text())["findings"]
            times = []
            for finding in (finding for finding in findings if finding["kind"] == "crash"):
                with (trial.folder / finding["input"]).open() as data:
                    if subprocess.run([program], stdin=data, capture_output=True, check=False).returncode < 0:
                        times.append(finding["found_s"])
            return f"{len(times)} crashes replay on the plain program, the first from {min(times, default=0):.1f} s"

    print("\n".join(on_each_core(crashes, range(1, options.trials + 1))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*LIBRARIES, "behaviour", "stb_image"])
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--cmplog-trials", type=int, default=5)
    options = parser.parse_args()
    print("| Program | wayfuzz --binary | AFL++ | AFL++, cmplog | Ratio | Speed to unprobed |")
    for library in (part for part in options.parts if part not in ("behaviour", "stb_image")):
        race(library, options)
    if "behaviour" in options.parts:
        print("\n| Program | Inputs | Probed runs of them | Runs that differ |")
        for command in PROGRAMS:
            compare_behaviour(command)
    if "stb_image" in options.parts:
        first_crashes(options)


if __name__ == "__main__":
    main()
