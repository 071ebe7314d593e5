"""Where in a module the rewriting is, and the nodes that use a probe."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._private import ast
from .tables import Block, Function, Placeholder, Site, Tables


class Builder:
    """Adds sites to the function and the statement that are being rewritten."""

    def __init__(self, file: str, domains: frozenset[str]) -> None:
        self.tables = Tables(file)
        self.watches_comparisons = "cmp" in domains
        self.watches_scans = bool(domains & {"perf", "slow"})
        # Whether a statement has to say that it goes on after a call, so that work is counted for its line.
        self.watches_statements = self.watches_scans or "mem" in domains
        self.function = Function("<module>", 1)
        self.tables.functions.append(self.function)
        self.statement = Block(1)
        self.loop_depth = 0
        self._statement_probe = Placeholder()

    @contextmanager
    def in_function(self, name: str, line: int, class_name: str | None = None) -> Iterator[None]:
        outer = (self.function, self.statement, self.loop_depth, self._statement_probe)
        self.function, self.loop_depth = Function(name, line, class_name), 0
        self.tables.functions.append(self.function)
        yield
        self.function, self.statement, self.loop_depth, self._statement_probe = outer

    def start_statement(self, at: ast.stmt | ast.expr) -> ast.expr:
        """Makes a new block the statement, and returns the expression that takes its edge."""
        self.statement = self._block(at)
        self._statement_probe = self.tables.add_probe("statement", self.statement)
        return _take(self._statement_probe, at)

    def part(self, at: ast.expr, is_loop: bool = False) -> ast.expr:
        """Returns an expression that is true, and takes the edge of a part of the statement."""
        block = self._block(at)
        self.statement.next.append(block)
        if is_loop:
            block.loop = (self.loop_depth, at.lineno)
        return _take(self.tables.add_probe("part", block), at)

    def _block(self, at: ast.stmt | ast.expr) -> Block:
        self.function.blocks.append(Block(at.lineno))
        return self.function.blocks[-1]

    def comparison(self, test: str, at: ast.expr, constant: object = None) -> tuple[Placeholder, Site]:
        """Returns a new comparison's probe and its site."""
        site = Site(at.lineno)
        self.function.sites.append(site)
        return self.tables.add_probe(test, self.statement, site, constant), site

    def scan(self, work: str) -> Placeholder:
        return self.tables.add_probe(work, self.statement)

    def resumed(self, call: ast.expr) -> ast.expr:
        return last(self._statement_probe, call) if self.watches_statements else call


def placed[Node: ast.AST](node: Node, at: ast.AST) -> Node:
    return ast.copy_location(node, at)


def _constant(probe: Placeholder, at: ast.AST) -> ast.expr:
    # The compiler takes a frozenset, though the parser never makes one.
    return placed(ast.Constant(probe), at)  # type: ignore[arg-type]


def _take(probe: Placeholder, at: ast.AST) -> ast.expr:
    return placed(ast.UnaryOp(ast.UAdd(), _constant(probe, at)), at)


def first(probe: Placeholder, operand: ast.expr) -> ast.expr:
    """`probe @ operand`, which shows a probe its first operand, and has that operand's value."""
    return placed(ast.BinOp(_constant(probe, operand), ast.MatMult(), operand), operand)


def last(probe: Placeholder, operand: ast.expr) -> ast.expr:
    """`probe[operand]`, which does the same for its last."""
    return placed(ast.Subscript(_constant(probe, operand), operand, ast.Load()), operand)
