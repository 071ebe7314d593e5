"""Rewrites expressions, and collects their constants as words for the mutators."""

from .._private import ast
from .builder import Builder, placed
from .comparisons import Comparisons
from .scans import Scans
from .tables import Condition

_LONGEST_WORD = 32
# A table of Unicode has thousands of constants, which would crowd out all other words.
_MOST_WORDS = 2048
_CODE_POINTS = range(0x80, 0x110000)
_SURROGATES = range(0xD800, 0xE000)


class Expressions(ast.NodeTransformer):
    """Each of its methods returns what takes the place of a node."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.comparisons = Comparisons(builder)
        self.scans = Scans(builder)
        # It is off in the message of an exception.
        self.collects_words = True
        self._compared_integers: set[int] = set()
        # For each `and` and `or`, and each call, the operands or the call as they were before any probe came between.
        self._operands: dict[ast.expr, list[ast.expr]] = {}

    def rewritten(self, node: ast.expr) -> ast.expr:
        result: ast.expr = self.visit(node)
        return result

    def visit(self, node: ast.AST) -> ast.expr:
        if isinstance(node, ast.expr) and self._builder.function.name != "<module>":
            self._builder.statement.lines.add(node.lineno)
        result: ast.expr = super().visit(node)
        return result

    def finish(self) -> None:
        """Adds the words that only the whole module shows to be such."""
        tables = self._builder.tables
        if tables.has_code_points:
            points = (point for point in self._compared_integers if point in _CODE_POINTS and point not in _SURROGATES)
            tables.words.update(chr(point).encode() for point in points)

    def conditions_of(self, test: ast.expr) -> tuple[list[Condition], bool]:
        """The conditions of a rewritten test, and whether it needs them all."""
        if isinstance(test, ast.BoolOp) and test in self._operands:
            conditions = [self.conditions_of(operand)[0] for operand in self._operands[test]]
            return [condition for some in conditions for condition in some], isinstance(test.op, ast.And)
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            negated, needs_all = self.conditions_of(test.operand)
            for condition in negated:
                condition.holds = "".join(order for order in "<=>" if order not in condition.holds)
            return negated, not needs_all
        return self.comparisons.conditions_of(self._operands.get(test, [test])[0]), True

    def _after_edge(self, node: ast.expr) -> ast.expr:
        return placed(ast.BoolOp(ast.And(), [self._builder.part(node), node]), node)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        words = self._builder.tables.words
        if self.collects_words and isinstance(node.value, str | bytes) and len(words) < _MOST_WORDS:
            word = node.value.encode(errors="ignore") if isinstance(node.value, str) else node.value
            if 0 < len(word) <= _LONGEST_WORD:
                words.add(word)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self._operands[node] = operands = list(map(self.rewritten, node.values))
        node.values = [operands[0], *map(self._after_edge, operands[1:])]
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        node.body, node.orelse = self._after_edge(node.body), self._after_edge(node.orelse)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        constants = (operand.value for operand in [node.left, *node.comparators] if isinstance(operand, ast.Constant))
        self._compared_integers.update(value for value in constants if isinstance(value, int))
        self.comparisons.compare(node)
        self.scans.compare(node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name):
            self._builder.statement.calls.add(node.func.id)
            self._builder.tables.has_code_points |= node.func.id == "ord"
        elif isinstance(node.func, ast.Attribute):
            self._builder.statement.calls.add(node.func.attr)
            if node.args and not isinstance(node.args[0], ast.Starred):
                self.comparisons.method(node, node.func)
        result = self._builder.resumed(self.scans.call(node))
        self._operands[result] = [node]
        return result

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return self.scans.operation(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Del):
            self.scans.deletion(node)
        elif isinstance(node.ctx, ast.Load) and isinstance(node.slice, ast.Slice):
            return self.scans.copy(node)
        elif isinstance(node.ctx, ast.Load):
            self.comparisons.lookup(node)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        # Its literal parts and the formats of its fields have to stay what they are.
        for field in node.values:
            if isinstance(field, ast.FormattedValue):
                field.value = self.rewritten(field.value)
        return self.scans.copy(node)

    def visit_TemplateStr(self, node: ast.expr) -> ast.expr:
        """The fields of a t-string keep their source, so they are left alone."""
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.defaults(node.args)
        self.lambda_body(node)
        return node

    def lambda_body(self, node: ast.Lambda) -> None:
        with self._builder.in_function("<lambda>", node.lineno):
            entry = self._builder.start_statement(node.body)
            node.body = placed(ast.BoolOp(ast.And(), [entry, self.rewritten(node.body)]), node.body)

    def defaults(self, arguments: ast.arguments) -> None:
        arguments.defaults = list(map(self.rewritten, arguments.defaults))
        arguments.kw_defaults = [value and self.rewritten(value) for value in arguments.kw_defaults]

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> ast.expr:
        outer_depth = self._builder.loop_depth
        for loop in node.generators:
            loop.iter = self.rewritten(loop.iter)
            self._builder.loop_depth += 1
            each_round = self._builder.part(loop.target, is_loop=True)
            tests = list(map(self.rewritten, loop.ifs))
            loop.ifs = [each_round, *tests, *map(self._builder.part, tests[-1:])]
        if isinstance(node, ast.DictComp):
            node.key, node.value = self.rewritten(node.key), node.value and self.rewritten(node.value)
        else:
            node.elt = self.rewritten(node.elt)
        self._builder.loop_depth = outer_depth
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension
