"""What a benchmark asks of a fuzzer, the folders that one trial gets, and the judge's score for it."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import builds
from fuzzers import Trial

CORE = max(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Work:
    target: str
    # "runs/s", "score" from a puzzle's judge, or a field of a library's.
    measure: str
    seconds: int
    max_len: int
    domains: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    seed_file: str | None = None
    # Every entrant starts from the corpus that the default domains gather in this long.
    warm_up: int = 0


@contextmanager
def trial_of(work: Work, seed: int, seconds: float | None = None, corpus: Sequence[bytes] = ()) -> Iterator[Trial]:
    # In memory, which is where AFL++ is fastest.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        seeds, out = Path(scratch) / "seeds", Path(scratch) / "out"
        seeds.mkdir()
        out.mkdir()
        if work.seed_file:
            shutil.copy(builds.BENCH / "targets" / "seeds" / work.seed_file, seeds)
        else:
            (seeds / "zero").write_bytes(b"\0")
        for number, data in enumerate(corpus):
            (seeds / str(number)).write_bytes(data)
        yield Trial(out, seeds, seconds or work.seconds, work.max_len, seed, CORE)


def judged(work: Work, inputs: Sequence[Path]) -> float:
    verdict = builds.call([builds.judge(work.target), *(p for p in inputs if p.stat().st_size <= work.max_len)])
    return float(verdict.split()[0] if work.measure == "score" else json.loads(verdict)[work.measure])
