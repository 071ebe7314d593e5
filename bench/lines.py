"""When a search first kept an input that runs each source line, by the judge."""

import os
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import builds
from fuzzers import Trial

# The number of instructions that set up the call which counts a block.
SETUP_INSTRUCTIONS = 4
# The length of that call.
CALL_BYTES = 5
FILES_PER_CALL = 5000


@cache
def lines_of_blocks(target: str) -> dict[int, set[str]]:
    """Returns each block's lines, by the address after its counting call. Unoptimised blocks lie in order."""
    listing = builds.call(["llvm-objdump-22", "-d", "-l", "--no-show-raw-insn", builds.line_judge(target)])
    blocks: dict[int, list[str]] = defaultdict(list)
    block = 0
    line = ""
    for row in listing.splitlines():
        if row.endswith(">:"):
            block = 0
        elif place := re.fullmatch(r"; (/.*:\d+)", row):
            line = place[1]
        elif row.endswith("<__sanitizer_cov_trace_pc_guard>"):
            del blocks[block][-SETUP_INSTRUCTIONS:]
            block = int(row.partition(":")[0], 16) + CALL_BYTES
        elif row.startswith(" "):
            blocks[block].append(Path(line).name)
    return {block: set(lines) for block, lines in blocks.items()}


def arrivals(target: str, kept: Sequence[tuple[float, Path]]) -> dict[str, float]:
    first: dict[str, float] = {}
    for start in range(0, len(kept), FILES_PER_CALL):
        some = kept[start : start + FILES_PER_CALL]
        verdict = builds.call([builds.line_judge(target), *(path for _, path in some)], {"ARRIVALS": "1"})
        for number, address in map(str.split, verdict.splitlines()[:-1]):
            for line in lines_of_blocks(target).get(int(address, 16), ()):
                first.setdefault(line, some[int(number)][0])
    return first


def watch(
    trial: Trial, program: Path, options: Sequence[str], is_done: Callable[[list[tuple[float, Path]]], bool]
) -> list[tuple[float, Path]]:
    """Fuzzes, and returns each input with the second at which it was written. Links outlast their removal."""
    limits = ["--time", trial.seconds, "--seed", trial.seed, *options]
    command = [builds.wayfuzz() / "wayfuzz", "run", "-i", trial.seeds, "-o", trial.folder, *limits, "--", program]
    links = trial.folder.with_name("links")
    began = time.time()
    kept: list[tuple[float, Path]] = []
    seen: set[str] = set()
    links.mkdir()
    with subprocess.Popen(trial.pinned(command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as engine:
        is_running = True
        while is_running:
            time.sleep(1)
            is_running = engine.poll() is None
            for folder in (trial.folder / name for name in ("queue", "crashes", "ooms")):
                for name in set(os.listdir(folder) if folder.exists() else ()) - seen:
                    with suppress(FileNotFoundError):
                        os.link(folder / name, links / name)
                        kept.append(((links / name).stat().st_mtime - began, links / name))
                    seen.add(name)
            if is_done(kept):
                engine.terminate()
                break
    return sorted(kept)
