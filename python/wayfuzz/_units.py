"""Turns a module's source into instrumented code: rewrites and compiles it, or takes that from a cache, and loads it."""

import contextlib
import marshal
import os
import sys
import warnings
from importlib.util import source_hash
from types import CodeType

from ._private import ast
from ._rewrite import ProbeRow, Scope, placeholder, rewrite
from ._runtime import DOMAINS, PACKAGE, native

# A long chain of `elif` or of `+` is a deep tree, and each level takes a few frames to rewrite.
_FRAMES_FOR_REWRITING = 20_000

# The strings in all instrumented code. A regular expression with such a text is a part of the target.
constants: set[str | bytes] = set()
# The code that has probes.
instrumented: set[CodeType] = set()

# A module's code with placeholders for its probes, the JSON of its tables, and its probes.
_Compiled = tuple[CodeType, bytes, list[ProbeRow]]


def _version() -> bytes:
    """All that the result of rewriting depends on, beside the source."""
    files = sorted(os.scandir(os.path.join(PACKAGE, "_rewrite")), key=lambda file: file.name)
    sources = [(file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file()]
    return repr((sources, sys.version, sys.flags.optimize, sorted(DOMAINS & {"cmp", "mem", "perf", "slow"}))).encode()


_VERSION = _version()
_CACHE = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "wayfuzz", "python")


def load(source: bytes, file: str, scope: Scope) -> CodeType:
    """The code of a module, with probes. Its unit is registered with the runtime."""
    return native.call_paused(lambda: _linked(*_cached(source, file, scope)))


def _cached(source: bytes, file: str, scope: Scope) -> _Compiled:
    path = os.path.join(_CACHE, source_hash(_VERSION + repr((file, scope)).encode() + source).hex())
    with contextlib.suppress(OSError, EOFError, ValueError), open(path, "rb") as cached:
        found: _Compiled = marshal.loads(cached.read())
        return found
    compiled = _compiled(source, file, scope)
    # Without a cache, each start only takes longer.
    with contextlib.suppress(OSError):
        os.makedirs(_CACHE, exist_ok=True)
        unfinished = f"{path}.{os.getpid()}"
        with open(unfinished, "wb") as written:
            written.write(marshal.dumps(compiled))
        os.replace(unfinished, path)
    return compiled


def _compiled(source: bytes, file: str, scope: Scope) -> _Compiled:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES_FOR_REWRITING)
    try:
        with warnings.catch_warnings():
            # The compiler warns of a subscript on a placeholder.
            warnings.simplefilter("ignore")
            tree = ast.parse(source, file)
            tables, probes = rewrite(tree, file, scope, DOMAINS)
            return compile(tree, file, "exec", dont_inherit=True), tables, probes
    finally:
        sys.setrecursionlimit(limit)


def _linked(code: CodeType, tables: bytes, rows: list[ProbeRow]) -> CodeType:
    """Puts the probes in the place of their placeholders."""
    if not rows:
        return code
    unit = native.load_module(tables)
    probes = {placeholder(number): native.new_probe(unit, *row) for number, row in enumerate(rows)}

    def linked(value: object) -> object:
        if isinstance(value, CodeType):
            has_probes = any(type(inner) is frozenset and inner in probes for inner in value.co_consts)
            value = value.replace(co_consts=tuple(map(linked, value.co_consts)))
            if has_probes:
                instrumented.add(value)
        elif type(value) is frozenset and value in probes:
            return probes[value]
        elif isinstance(value, str | bytes):
            constants.add(value)
        return value

    result = linked(code)
    assert isinstance(result, CodeType)
    return result
