"""The package's own copies of modules that a user may want to fuzz.

A module is instrumented only when it is first imported, so these must not stay in `sys.modules`.
"""

import sys

_loaded = set(sys.modules)

import ast  # noqa: E402
import json  # noqa: E402

for _name in sys.modules.keys() - _loaded:
    if _name.partition(".")[0] in ("ast", "json"):
        del sys.modules[_name]

__all__ = ["ast", "json"]
