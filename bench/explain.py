"""Fuzzes each planted bug in causes/, and prints the rank that `wayfuzz explain` gives its cause."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import builds

# A cause counts as found if it is among this many lines.
TOP = 3
MARK = "/* CAUSE */"


def rank_of_cause(source: Path, commands: Path, flags: list[str], seed: int, scratch: Path) -> tuple[int, float]:
    """Returns the best rank of a marked line, or zero if none is listed, and the seconds that explaining took."""
    text = source.read_text()
    causes = [number for number, line in enumerate(text.splitlines(), 1) if MARK in line]
    program = scratch / "target"
    out = scratch / "out"
    (scratch / "seed").write_text(re.findall(r"Seed: (.*) \*/", text)[0])
    builds.call([commands / "wayfuzz-cc", "-g", "-fsanitize=address", *flags, source, "-o", program])
    limits = ["--seed", str(seed), "--runs", "1000000", "--max-len", "64", "--stop-on-finding"]
    fuzz = [commands / "wayfuzz", "run", "-i", scratch / "seed", "-o", out, *limits, "--", program]
    if subprocess.run(list(map(str, fuzz)), capture_output=True, check=False).returncode != 1:
        raise SystemExit(f"fuzzing {source.name} gave no finding: try another seed")
    finding = json.loads((out / "findings.json").read_text())["findings"][0]
    began = time.monotonic()
    explained = json.loads(builds.call([commands / "wayfuzz", "explain", out, finding["id"], "--json"]))
    ranks = [rank for rank, line in enumerate(explained["lines"], 1) if line["location"]["line"] in causes]
    return min(ranks, default=0), time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", help="names in causes/; all by default")
    parser.add_argument("--commands", type=Path, help="a folder of installed commands, in place of the checkout's")
    parser.add_argument("--level", default="1", help="the optimisation level of the builds")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the search that finds each bug")
    arguments = parser.parse_args()
    commands = arguments.commands or builds.wayfuzz()
    folder = builds.BENCH / "causes"
    sources = [folder / f"{name}.c" for name in arguments.bugs] or sorted(folder.glob("*.c"))
    found = 0
    for source in sources:
        with tempfile.TemporaryDirectory() as scratch:
            rank, seconds = rank_of_cause(source, commands, [f"-O{arguments.level}"], arguments.seed, Path(scratch))
        found += 1 <= rank <= TOP
        print(f"{source.stem:10} {rank or 'not listed':>10} {seconds:5.1f} s", flush=True)
    print(f"the cause is in the top {TOP} for {found} of {len(sources)}")


if __name__ == "__main__":
    main()
