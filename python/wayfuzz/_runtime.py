"""Loads the extension module, which has wayfuzz's runtime, and declares the domains."""

import os
import sys

if "t" in sys.abiflags:
    raise ImportError("wayfuzz needs a Python with the GIL: use python3, and not python3t")

# An instrumented C extension finds the runtime's functions in the module.
_usual_flags = sys.getdlopenflags()
sys.setdlopenflags(_usual_flags | os.RTLD_GLOBAL)
try:
    from . import _native as native
finally:
    sys.setdlopenflags(_usual_flags)

__all__ = ["DOMAINS", "FIRST_DIRECTORY", "IS_UNDER_ENGINE", "PACKAGE", "native"]

# The start of the paths of the package's own files.
PACKAGE = os.path.join(os.path.dirname(__file__), "")
FIRST_DIRECTORY = os.getcwd()
IS_UNDER_ENGINE = "WAYFUZZ_PROTOCOL" in os.environ


def _chosen_domains() -> frozenset[str]:
    """Those that the engine asks for, and those in the variable that chooses them for C."""
    lists = (os.environ.get(variable, "") for variable in ("WAYFUZZ_DOMAINS", "WAYPOINTS"))
    return frozenset(name.strip() for names in lists for name in names.split(",")) - {""} or frozenset({"cmp"})


DOMAINS = _chosen_domains()
native.declare_domains(os.fsencode(",".join(DOMAINS)))
