"""Rewrites a module's syntax tree so that it uses probes, and makes the tables that the engine needs of it.

A probe is a constant of the code. The tree has a placeholder for it, which `_units` replaces after compiling.
Rewriting the tree, and not the bytecode, is what lets one package serve every release of Python.
"""

from .statements import Scope, rewrite
from .tables import ProbeRow, placeholder

__all__ = ["ProbeRow", "Scope", "placeholder", "rewrite"]
