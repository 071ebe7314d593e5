"""wayfuzz for Python: the fuzzer that you can point at a goal.

A harness is the same as one for Atheris:

    import sys, wayfuzz
    with wayfuzz.instrument_imports():
        import tomllib
    wayfuzz.Setup(sys.argv, lambda data: tomllib.loads(data.decode("latin-1")))
    wayfuzz.Fuzz()

`wayfuzz run -o out --domains cmp,perf -- python3 harness.py` then searches for exceptions and for slow inputs.
"""

from ._driver import Fuzz, Mutate, Setup, enabled_hooks, path
from ._functions import instrument_all, instrument_func
from ._imports import instrument_imports
from ._maps import Map, assume
from ._provider import ALL_REMAINING, FuzzedDataProvider

__all__ = [
    "ALL_REMAINING",
    "Fuzz",
    "FuzzedDataProvider",
    "Map",
    "Mutate",
    "Setup",
    "assume",
    "enabled_hooks",
    "instrument_all",
    "instrument_func",
    "instrument_imports",
    "path",
]
