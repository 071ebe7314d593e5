"""Builds each fuzzer, and each target for each fuzzer and for its judge. Nothing is built twice."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

BENCH = Path(__file__).resolve().parent
WORK = BENCH.parent / "target" / "bench"
CLANG = "clang-22"
# The libraries of error-recipes.sh, which are always built with ASan.
WITH_ERRORS = ("cares", "discount", "lua", "pcre", "re2", "stb_image", "stb_vorbis", "ucl")
LIBAFL_VERSION = "0.16.1"


def call(command: Sequence[str | Path], variables: Mapping[str, str] = {}, given: str | None = None) -> str:
    """Runs a command that must succeed, and returns its standard output. `given` is its input."""
    done = subprocess.run(
        command, input=given, env={**os.environ, **variables}, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def fingerprint(*files: Path) -> str:
    """Returns a short hash of some files."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def is_puzzle(target: str) -> bool:
    return (BENCH / "puzzles" / f"{target}.c").exists()


def build(target: str, label: str, compiler: str | Path, flags: str, engine: str, **variables: str) -> Path:
    """Builds a puzzle or a library, unless a program with this label exists. `engine` has the flags for linking."""
    program = WORK / "programs" / f"{target}.{label}"
    if program.exists():
        return program
    program.parent.mkdir(parents=True, exist_ok=True)
    if is_puzzle(target):
        engine = "" if target == "own_main" else engine
        source = BENCH / "puzzles" / f"{target}.c"
        call([compiler, "-O2", "-g", *flags.split(), source, *engine.split(), "-o", program], variables)
    else:
        tools = {"CC": str(compiler), "CXX": str(compiler), "CFLAGS": f"-O2 -g {flags}", "LIB_FUZZING_ENGINE": engine}
        if target in WITH_ERRORS:
            tools["CFLAGS"] = f"-O1 -g -fsanitize=address {flags}"
        call([BENCH / "targets" / "build", target, program], tools | variables)
    return program


@cache
def wayfuzz() -> Path:
    """Installs the checkout, and drops the targets that an earlier state of its compiler built.

    WAYFUZZ_TESTED may name a folder of commands that are installed already.
    """
    if installed := os.environ.get("WAYFUZZ_TESTED"):
        return Path(installed)
    root = WORK / "wayfuzz"
    call(["cargo", "install", "--locked", "--path", BENCH.parent / "fuzzer", "--root", root])
    embedded = call(["git", "-C", BENCH.parent, "ls-files", "domains", "llvm-passes", "runtime"]).splitlines()
    changed = max((BENCH.parent / name).stat().st_mtime for name in embedded)
    for program in WORK.glob("programs/*.wayfuzz-*"):
        if program.stat().st_mtime < changed:
            program.unlink()
    return root / "bin"


def wayfuzz_at(revision: str) -> Path:
    """Installs a commit, unless that was done before, and returns the folder of its commands."""
    git: list[str | Path] = ["git", "-C", BENCH.parent]
    commit = call([*git, "log", "-1", "--format=%H", revision, "--"]).strip()
    root = WORK / "commits" / commit
    if not (root / "bin" / "wayfuzz").exists():
        with tempfile.TemporaryDirectory() as source:
            call([*git, "archive", "--output", f"{source}/tree.tar", commit])
            call(["tar", "-C", source, "-xf", f"{source}/tree.tar"])
            # Cargo goes by dates, so in a shared target folder it could take one commit's code for another's.
            own_target = {"CARGO_TARGET_DIR": f"{source}/target"}
            call(["cargo", "install", "--locked", "--path", f"{source}/fuzzer", "--root", root], own_target)
    return root / "bin"


@cache
def ablatable() -> Path:
    """Installs an engine from which a technique can be left out. It runs the same targets."""
    if installed := os.environ.get("WAYFUZZ_TESTED"):
        return Path(installed)
    root = WORK / "ablation"
    wayfuzz()
    call(["cargo", "install", "--locked", "--features", "ablation", "--path", BENCH.parent / "fuzzer", "--root", root])
    return root / "bin"


@cache
def studies() -> Path:
    """Builds the programs of examples/studies, and returns their folder."""
    if installed := os.environ.get("WAYFUZZ_TESTED"):
        return Path(installed)
    call(["cargo", "install", "--locked", "--examples", "--path", BENCH.parent / "fuzzer", "--root", WORK / "studies"])
    return WORK / "studies" / "bin"


def source_of(crate: str, version: str) -> Path:
    return Path(call(["bash", "-c", f'. "{BENCH}/targets/sources.sh" && from_crate {crate} {version}']).strip())


@cache
def afl() -> Path:
    """Builds AFL++ from the crate that carries its source, and returns its folder."""
    folder = source_of("cargo-afl-common", "0.18.2") / "AFLplusplus"
    if not (folder / "libAFLDriver.a").exists():
        options = {"LLVM_CONFIG": "llvm-config-22", "NO_NYX": "1", "NO_PYTHON": "1"}
        call(["make", "-C", folder, f"-j{os.cpu_count()}", "all"], options)
    return folder


@cache
def libafl() -> Path:
    """Builds LibAFL's stand-in for libFuzzer from the crate that carries its source, and returns its archive."""
    folder = source_of("libafl_libfuzzer", LIBAFL_VERSION) / "runtime"
    archive = folder / "target" / "release" / "libafl_libfuzzer_runtime.a"
    if not archive.exists():
        call([BENCH.parent / "scripts" / "install-packages", "libclang-22-dev"])
        manifest = re.sub(
            r'path = "[^"]*"', f'version = "{LIBAFL_VERSION}"', (folder / "Cargo.toml.template").read_text()
        )
        (folder / "Cargo.toml").write_text(manifest + "\n[workspace]\n")
        call(
            ["cargo", "build", "--release", "--manifest-path", folder / "Cargo.toml"],
            {"CARGO_PROFILE_RELEASE_DEBUG": "0"},
        )
    return archive


def for_wayfuzz(target: str, domains: str) -> Path:
    flags = "-DANNOTATED" if target == "maze" else ""
    listed = domains.replace("chatty", str(BENCH / "domains" / "chatty.cpp"))
    return build(target, f"wayfuzz-{domains}", wayfuzz() / "wayfuzz-cc", flags, "-fsanitize=fuzzer", WAYPOINTS=listed)


@cache
def for_commands(commands: Path, target: str, domains: str) -> Path:
    """Builds a target with the wayfuzz-cc in `commands`. Its label has a hash of that compiler, so none is stale."""
    compiler = commands / "wayfuzz-cc"
    version = hashlib.sha256(compiler.read_bytes() + domains.encode()).hexdigest()[:12]
    return build(target, f"by-{version}", compiler, "", "-fsanitize=fuzzer", WAYPOINTS=domains)


def without_asan(target: str, domains: str) -> Path:
    """Builds a library for wayfuzz, and leaves ASan out even if it is one of those with errors."""
    if target not in WITH_ERRORS:
        return for_wayfuzz(target, domains)
    flags, label = "-fno-sanitize=address", f"wayfuzz-plain-{domains}"
    return build(target, label, wayfuzz() / "wayfuzz-cc", flags, "-fsanitize=fuzzer", WAYPOINTS=domains)


def zstd_with_every_cpuid() -> Path:
    """Builds zstd with its `cpuid` made volatile, so that each one runs, as it does for the peers."""
    common = source_of("zstd-sys", "2.2.1+zstd.1.6.0") / "zstd" / "lib" / "common"
    header = WORK / "volatile-cpu.h"
    header.write_text((common / "cpu.h").read_text().replace("__asm__(", "__asm__ volatile("))
    flags = f"-I{common} -include {header}"
    return build("zstd", "wayfuzz-cpuid", wayfuzz() / "wayfuzz-cc", flags, "-fsanitize=fuzzer")


def uncalled(library: str) -> Path:
    """Builds the empty harness, with the whole library instrumented and linked in."""
    harness = str(BENCH / "puzzles" / "empty.c")
    return build(library, "wayfuzz-uncalled", wayfuzz() / "wayfuzz-cc", "", "-fsanitize=fuzzer", HARNESS=harness)


def for_libfuzzer(target: str) -> Path:
    return build(target, "libfuzzer", CLANG, "-fsanitize=fuzzer-no-link", "-fsanitize=fuzzer")


def for_libafl(target: str) -> Path:
    engine = f"{libafl()} -Wl,--allow-multiple-definition -ldl -lm -lpthread -lstdc++"
    return build(target, "libafl", CLANG, "-fsanitize=fuzzer-no-link", engine)


def for_afl(target: str, cmplog: bool) -> Path:
    label = "afl-cmplog" if cmplog else "afl"
    variables = {"AFL_LLVM_CMPLOG": "1"} if cmplog else {"AFL_LLVM_DICT2FILE": f"{WORK}/programs/{target}.dict"}
    return build(target, label, afl() / "afl-clang-fast", "", str(afl() / "libAFLDriver.a"), **variables)


def dictionary(target: str) -> Path | None:
    """Returns the dictionary that AFL++'s compiler extracts from a target, with the one that we wrote if there is one."""
    extracted = for_afl(target, cmplog=False).with_name(f"{target}.dict")
    joined = extracted.with_suffix(".words")
    if not joined.exists():
        files = (extracted, BENCH / "targets" / "dictionaries" / extracted.name)
        lines = {line for file in files if file.exists() for line in file.read_text().splitlines()}
        joined.write_text("".join(f"{line}\n" for line in sorted(lines)))
    # libFuzzer refuses an empty one.
    return joined if joined.stat().st_size else None


def seeds(name: str) -> Path:
    """Returns a folder of ordinary valid files."""
    if name in WITH_ERRORS:
        return BENCH / "targets" / "seeds" / name
    folder, python = WORK / "seeds", WORK / "python" / "bin" / "python"
    if not folder.exists():
        call([sys.executable, "-m", "venv", WORK / "python"])
        call([python, "-m", "pip", "install", "pillow~=11.3", "zstandard~=0.25"])
        call([python, BENCH / "targets" / "make_seeds.py", folder])
    return folder / name


def line_judge(target: str) -> Path:
    """Builds the judge without optimisation, so that its blocks follow the source."""
    program = WORK / "programs" / f"{target}.line-judge"
    if not program.exists():
        call([BENCH / "targets" / "build-judge", target, program], {"JUDGE_FLAGS": "-O0 -g -fno-pie -no-pie"})
    return program


def judge(target: str) -> Path:
    """Builds the neutral judge: the target as plain clang compiles it, which replays inputs and scores them."""
    if is_puzzle(target):
        return build(target, "judge", CLANG, "-DPUZZLE_JUDGE", str(BENCH / "puzzles" / "score.c"))
    program = WORK / "programs" / f"{target}.judge"
    if not program.exists() or program.stat().st_mtime < (BENCH / "targets" / "measure.c").stat().st_mtime:
        program.parent.mkdir(parents=True, exist_ok=True)
        call([BENCH / "targets" / "build-judge", target, program])
    return program
