"""Keeps each trial's result in a folder, so that a race which was stopped can go on."""

import argparse
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import builds
from fuzzers import PEERS
from trials import Work

Outcome = TypeVar("Outcome")


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", type=Path, help="a folder for each trial's result, from which a stopped race goes on")


@cache
def label(entrant: str) -> str:
    """Returns the name under which an entrant's results are kept. That of a wayfuzz has its build, which may change."""
    if entrant in PEERS:
        return entrant
    commands = builds.wayfuzz_at(entrant.partition("@")[2]) if "@" in entrant else builds.wayfuzz()
    return f"{entrant} {builds.fingerprint(commands / 'wayfuzz', commands / 'wayfuzz-cc')}"


def result(folder: Path | None, work: Work, entrant: str, seed: int, run: Callable[[], Outcome]) -> Outcome:
    """Returns the result of a trial, which is run unless the folder has it. A result must survive as JSON."""
    if folder is None:
        return run()
    start = "seeds" if work.seed_set else "one byte"
    file = folder / f"{work.target} {work.measure} from {start}, {label(entrant)}, {work.seconds} s, {seed}.json"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(run()))
    return cast(Outcome, json.loads(file.read_text()))
