#!/usr/bin/env python3
"""Edges over five minutes, against the peer that leads at 30 s. Prints a table, and draws docs/progress.svg."""

import argparse
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import builds
import fuzzers
from fuzzers import PEERS, Fuzzer
from plot import Curves, side_by_side
from trials import Work, judged, median_and_range, on_each_core, trial_of

LEADING_PEER = {"expat": "libFuzzer", "pcre2": "libFuzzer", "zstd": "libFuzzer"}
MOMENTS = (3, 10, 30, 100, 300)
TRIALS = 3


def snapshot(campaign: Path, into: Path) -> list[Path]:
    """Links what is kept now, because fuzzers delete the inputs that they have bettered."""
    into.mkdir()
    for number, path in enumerate(fuzzers.kept_in(campaign)):
        with suppress(FileNotFoundError):
            os.link(path, into / str(number))
    return list(into.iterdir())


def curve(target: str, fuzzer: Fuzzer, seed: int) -> list[float]:
    work = Work(target, "edges", MOMENTS[-1], 4096)
    corpora = []
    with trial_of(work, seed) as trial, ThreadPoolExecutor(1) as background:
        began = time.monotonic()
        campaign = background.submit(fuzzer, trial)
        for moment in MOMENTS[:-1]:
            time.sleep(max(0, began + moment - time.monotonic()))
            corpora.append(snapshot(trial.folder, trial.folder.with_name(f"at-{moment}")))
        return [judged(work, inputs) if inputs else 0 for inputs in (*corpora, campaign.result().inputs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(LEADING_PEER))
    targets = parser.parse_args().targets
    if unknown := set(targets) - set(LEADING_PEER):
        parser.error(f"no leading peer is listed for {unknown.pop()}")
    peers = {target: LEADING_PEER[target] for target in targets}
    entrants: dict[tuple[str, str], Fuzzer] = {}
    for target, peer in peers.items():
        entrants |= {(target, "wayfuzz"): fuzzers.wayfuzz(target, "cmp"), (target, peer): PEERS[peer](target)}
        builds.judge(target)
    jobs = [
        (target, name, seed)
        for target in peers
        for seed in range(1, TRIALS + 1)
        for name in ("wayfuzz", LEADING_PEER[target])
    ]
    results = on_each_core(lambda job: curve(job[0], entrants[job[:2]], job[2]), jobs)
    panels: dict[str, Curves] = {}
    print(f"| Library | wayfuzz at {MOMENTS[-1]} s | Peer | The peer's | Ratio |\n{'| --- ' * 5}|")
    for target, peer in peers.items():
        trials = [next(results) for _ in range(2 * TRIALS)]
        ours, theirs = (list(zip(*trials[side::2], strict=True)) for side in (0, 1))
        panels[target] = {"wayfuzz": ours, peer: theirs}
        ratio = statistics.median(ours[-1]) / statistics.median(theirs[-1])
        cells = (f"`{target}`", median_and_range(ours[-1]), peer, median_and_range(theirs[-1]), f"{ratio:.2f}")
        print("|", " | ".join(cells), "|", flush=True)
        (builds.BENCH.parent / "docs" / "progress.svg").write_text(side_by_side(MOMENTS, panels))


if __name__ == "__main__":
    main()
