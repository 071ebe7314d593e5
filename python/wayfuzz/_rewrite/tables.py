"""The sites of one module, as the rewriting finds them, and the JSON of the protocol's tables for them."""

import zlib
from typing import Any

from .._private import json

# A probe's kind, its edge, its comparison's site, whether that may see code points, and its constant operand.
ProbeRow = tuple[str, int, int, bool, object]
# What stands for a probe until the code has been compiled. The compiler can fold no operator on a set.
Placeholder = frozenset[str]

_COMPARISON_LIST = 1


def placeholder(number: int) -> Placeholder:
    return frozenset({f"\0wayfuzz probe {number}"})


class Block:
    """An edge site: a statement, or a part of an expression that may be skipped."""

    def __init__(self, line: int) -> None:
        self.line = line
        # The lines whose code runs with it.
        self.lines: set[int] = set()
        self.next: list[Block] = []
        # The names that it calls.
        self.calls: set[str] = set()
        # If it starts each round of a loop: the loop's depth, and the line of its statement.
        self.loop: tuple[int, int] | None = None
        self.branch: Branch | None = None
        self.index = 0


class Site:
    """The site of a comparison."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.index = 0


class Condition:
    """One of the tests that decide a branch."""

    def __init__(
        self, line: int, column: int, operands: object, holds: str, constant: int | None, site: Site | None
    ) -> None:
        self.line = line
        self.column = column
        # An `OperandKind` of the protocol.
        self.operands = operands
        # Those of `<`, `=` and `>` in which it holds.
        self.holds = holds
        self.constant = constant
        self.site = site


class Branch:
    """The choice that an `if` or a `while` makes."""

    def __init__(self, line: int, conditions: list[Condition], needs_all: bool, if_true: Block) -> None:
        self.line = line
        self.conditions = conditions
        self.needs_all = needs_all
        self.if_true = if_true


class Function:
    """A function, or the module's own code."""

    def __init__(self, name: str, line: int, class_name: str | None = None) -> None:
        self.name = f"{class_name}.{name}" if class_name else name
        self.line = line
        # The names by which it is called. `__init__` has its class's too.
        self.names = [name, class_name] if class_name and name == "__init__" else [name]
        self.blocks: list[Block] = []
        self.sites: list[Site] = []


class Tables:
    """All that has been found in a module."""

    def __init__(self, file: str) -> None:
        self.functions: list[Function] = []
        # The first and the last line of each method, and its name.
        self.methods: list[tuple[int, int, str]] = []
        self.words: set[bytes] = set()
        self.has_code_points = False
        self._probes: list[tuple[str, Block, Site | None, object]] = []
        self._strings = {file.encode(errors="replace").decode(): 0}

    def add_probe(self, kind: str, block: Block, site: Site | None = None, constant: object = None) -> Placeholder:
        """Returns what stands for a new probe."""
        self._probes.append((kind, block, site, constant))
        return placeholder(len(self._probes) - 1)

    def finish(self) -> tuple[bytes, list[ProbeRow]]:
        """The JSON that the extension module loads, and the probes in the order of their numbers."""
        self.functions = [function for function in self.functions if function.blocks]
        for index, block in enumerate(block for function in self.functions for block in function.blocks):
            block.index = index
        for index, site in enumerate(site for function in self.functions for site in function.sites):
            site.index = index
        tables = {
            "source": self._source_table(),
            "branches": {"branches": self._branches(), "uses": [], "holds": []},
            "sites": self._site_table(),
            "methods": self.methods,
            "edge_starts": _starts([len(function.blocks) for function in self.functions]),
            "comparison_starts": _starts([len(function.sites) for function in self.functions]),
        }
        probes = [
            (kind, block.index, site.index if site else 0, self.has_code_points, constant)
            for kind, block, site, constant in self._probes
        ]
        return json.dumps(tables, separators=(",", ":")).encode(), probes

    def _row(self, function: Function, line: int) -> list[int]:
        return [0, line, self._strings.setdefault(function.name, len(self._strings))]

    def _blocks(self) -> list[tuple[Function, Block]]:
        return [(function, block) for function in self.functions for block in function.blocks]

    def _source_table(self) -> dict[str, Any]:
        functions = [
            {"definition": self._row(function, function.line), "body_line": function.blocks[0].line, "body": None}
            for function in self.functions
        ]
        return {"functions": functions, "strings": list(self._strings)}

    def _site_table(self) -> dict[str, Any]:
        blocks = self._blocks()
        comparisons = [self._row(function, site.line) for function in self.functions for site in function.sites]
        return {
            "strings": list(self._strings),
            "lists": [
                {"kind": "edge", "rows": [self._row(function, block.line) for function, block in blocks]},
                {"kind": "cmp", "rows": comparisons},
            ],
            "forwarding": [],
            "edge_lines": [
                (block.index, self._row(function, line)) for function, block in blocks for line in sorted(block.lines)
            ],
            "loops": [
                {"site": block.index, "depth": block.loop[0], "statement": self._row(function, block.loop[1])}
                for function, block in blocks
                if block.loop
            ],
            "literals": [list(word) for word in sorted(self.words)],
            "graph": self._graph(),
        }

    def _graph(self) -> dict[str, Any]:
        # Calls are matched by name alone, so no function is a root, and none is ever said to have no path to it.
        functions = [
            {
                "symbols": list(map(_symbol, function.names)),
                "signature": 0,
                "entry": function.blocks[0].index,
                "is_root": False,
            }
            for function in self.functions
        ]
        blocks = [
            {
                "next": sorted({other.index for other in block.next}),
                "links": [{"Call": _symbol(name)} for name in sorted(block.calls)],
                "cases": [],
                "values": [],
                "branch": self._row(function, block.branch.line) if block.branch else None,
            }
            for function, block in self._blocks()
        ]
        return {"functions": functions, "blocks": blocks, "tabled": []}

    def _branches(self) -> list[dict[str, Any]]:
        return [
            {
                "block": block.index,
                "position": {"row": self._row(function, block.branch.line), "column": 0},
                "kind": {"IfAll" if block.branch.needs_all else "IfAny": block.branch.if_true.index},
                "comparisons": [self._comparison(function, condition) for condition in block.branch.conditions],
            }
            for function, block in self._blocks()
            if block.branch
        ]

    def _comparison(self, function: Function, condition: Condition) -> dict[str, Any]:
        return {
            "position": {"row": self._row(function, condition.line), "column": condition.column},
            "operands": condition.operands,
            "relation": [order in condition.holds for order in "<=>"],
            "constant": None if condition.constant is None else condition.constant % 2**64,
            "mask": None,
            "site": (_COMPARISON_LIST, condition.site.index) if condition.site else None,
        }


def _symbol(name: str) -> int:
    return zlib.crc32(name.encode())


def _starts(lengths: list[int]) -> list[int]:
    starts = [0]
    for length in lengths:
        starts.append(starts[-1] + length)
    return starts
