"""What a benchmark asks of a fuzzer, the folders that one trial gets, and the judge's score for it."""

import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import builds
from fuzzers import Trial

CORES = sorted(os.sched_getaffinity(0))
LIBRARIES = ("cmark", "expat", "pcre2", "png", "sqlite", "xz", "yaml", "zlib", "zstd")

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Work:
    """One benchmark: a target, what is measured on it, and the limits of each trial."""

    target: str
    # "runs/s", "score" from a puzzle's judge, or a field of a library's.
    measure: str
    seconds: int
    max_len: int | None
    domains: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    seed_file: str | None = None
    # The name of some ordinary seeds, which take the place of the zero byte.
    seed_set: str | None = None
    has_dictionary: bool = False
    # Every entrant starts from the corpus that the default domains gather in this long.
    warm_up: int = 0


def on_each_core(job: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Runs the job for each item, each on a core of its own with all that it starts. Build its programs first."""
    free = list(CORES)
    with ThreadPoolExecutor(len(CORES), initializer=lambda: os.sched_setaffinity(0, [free.pop()])) as pool:
        yield from pool.map(job, items)


@contextmanager
def trial_of(work: Work, seed: int, seconds: float | None = None, corpus: Sequence[bytes] = ()) -> Iterator[Trial]:
    """Makes the folders of one trial. They are in memory, which is where AFL++ is fastest."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        seeds = Path(scratch) / "seeds"
        out = Path(scratch) / "out"
        seeds.mkdir()
        out.mkdir()
        if work.seed_file:
            shutil.copy(builds.BENCH / "targets" / "seeds" / work.seed_file, seeds)
        elif work.seed_set:
            shutil.copytree(builds.seeds(work.seed_set), seeds, dirs_exist_ok=True)
        else:
            (seeds / "zero").write_bytes(b"\0")
        for number, data in enumerate(corpus):
            (seeds / str(number)).write_bytes(data)
        cores = (max(os.sched_getaffinity(0)),)
        dictionary = builds.dictionary(work.target) if work.has_dictionary else None
        yield Trial(out, seeds, seconds or work.seconds, work.max_len, seed, cores, dictionary)


def judged(work: Work, inputs: Sequence[Path]) -> float:
    """Returns the judge's score for those of the inputs that are within the length limit."""
    allowed = (path for path in inputs if work.max_len is None or path.stat().st_size <= work.max_len)
    if work.measure == "score":
        return float(builds.call([builds.judge(work.target), *allowed]).split()[0])
    # A long search keeps more files than a command may have arguments.
    verdict = builds.call([builds.judge(work.target)], given="".join(f"{path}\n" for path in allowed))
    return float(json.loads(verdict)[work.measure])


def median_and_range(scores: Sequence[float]) -> str:
    spread = f" ({min(scores):,.0f}–{max(scores):,.0f})" if len(scores) > 1 else ""
    return f"{statistics.median(scores):,.0f}{spread}"


def mean_and_range(values: Sequence[float], digits: int) -> str:
    return f"{statistics.mean(values):,.{digits}f} ({min(values):,.0f}–{max(values):,.0f})"
