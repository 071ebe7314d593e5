"""The probes of the domain `cmp`, and the conditions that `wayfuzz cover` is told of."""

from .._private import ast
from .builder import Builder, first, last
from .tables import Condition, Site

# For each operator: what its probe does, and the orders of its operands in which it holds.
_OPERATORS = {
    ast.Eq: ("equality", "="),
    ast.NotEq: ("equality", "<>"),
    ast.Lt: ("order", "<"),
    ast.LtE: ("order", "<="),
    ast.Gt: ("order", ">"),
    ast.GtE: ("order", "=>"),
    ast.In: ("within", "="),
    ast.NotIn: ("within", "<>"),
}
# What the probe of a method does with the method's object and its first argument.
_METHODS = {
    **dict.fromkeys(["startswith", "removeprefix"], "prefix"),
    **dict.fromkeys(["endswith", "removesuffix"], "suffix"),
    **dict.fromkeys(["find", "rfind", "index", "rindex", "count", "replace"], "has"),
    **dict.fromkeys(["split", "rsplit", "partition", "rpartition"], "has"),
    "get": "key",
}
_INTEGERS = {"Integers": {"bits": 64, "is_signed": True}}
_BYTES = {"Bytes": {"is_first_constant": False}}
_SWAPPED = str.maketrans("<>", "><")


def constant_in(node: ast.expr) -> object:
    """The value of a number, a text or a display of those, and otherwise `None`. A display gives a tuple."""
    match node:
        case ast.Constant(value=str() | bytes() | int() | float() as value) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
            values = tuple(map(constant_in, items))
            return None if None in values else values
    return None


class Comparisons:
    """Wraps the operands of comparisons, whose own parts have been rewritten already."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        # The conditions that each comparison or call stands for, if a branch should test it.
        self._conditions: dict[ast.expr, list[Condition]] = {}

    def _watch(self, test: str, a: ast.expr, b: ast.expr) -> tuple[ast.expr, ast.expr, Site | None]:
        """Returns two operands with a probe around them, and its site."""
        fixed_a, fixed_b = constant_in(a), constant_in(b)
        is_useless = any(isinstance(node, ast.Constant) and constant_in(node) is None for node in (a, b))
        if not self._builder.watches_comparisons or is_useless or None not in (fixed_a, fixed_b):
            return a, b, None
        if fixed_b is not None:
            probe, site = self._builder.comparison(test, a, fixed_b)
            return last(probe, a), b, site
        if fixed_a is not None and test in ("equality", "order", "within"):
            probe, site = self._builder.comparison("has" if test == "within" else test, b, fixed_a)
            return a, last(probe, b), site
        probe, site = self._builder.comparison(test, a)
        return first(probe, a), last(probe, b), site

    def compare(self, node: ast.Compare) -> None:
        operands = [node.left, *node.comparators]
        conditions = []
        for index, operator in enumerate(node.ops):
            if type(operator) in _OPERATORS:
                test, holds = _OPERATORS[type(operator)]
                a, b = map(constant_in, operands[index : index + 2])
                operands[index], operands[index + 1], site = self._watch(test, operands[index], operands[index + 1])
                holds = holds if a is None else holds.translate(_SWAPPED)
                conditions.append(_condition(node, test, holds, b if a is None else a, site))
        node.left, *node.comparators = operands
        self._conditions[node] = conditions

    def method(self, node: ast.Call, method: ast.Attribute) -> None:
        test = _METHODS.get(method.attr)
        # With a start and an end, the text that is tested is another.
        has_bounds = test in ("prefix", "suffix") and len(node.args) > 1
        if test is None or has_bounds or (test == "key" and constant_in(node.args[0]) is not None):
            return
        constant = constant_in(node.args[0])
        method.value, node.args[0], site = self._watch(test, method.value, node.args[0])
        if test in ("prefix", "suffix"):
            self._conditions[node] = [_condition(node, test, "=", constant, site)]

    def lookup(self, node: ast.Subscript) -> None:
        """Watches `table[key]`, in case the table is a dict. A key that is a sum is mostly an index."""
        if isinstance(node.slice, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
            node.value, node.slice, _ = self._watch("key", node.value, node.slice)

    def subject(self, node: ast.Match) -> None:
        """Watches the subject of a `match`, beside the constants in its cases."""
        patterns = [inner for case in node.cases for inner in ast.walk(case.pattern)]
        values = [constant_in(pattern.value) for pattern in patterns if isinstance(pattern, ast.MatchValue)]
        constants = tuple(value for value in values if value is not None)
        if constants and self._builder.watches_comparisons:
            node.subject = last(self._builder.comparison("within", node.subject, constants)[0], node.subject)

    def conditions_of(self, test: ast.expr) -> list[Condition]:
        """The conditions of a test that has been rewritten. One that is no comparison is a truth value."""
        return self._conditions.get(test) or [Condition(test.lineno, test.col_offset, "Truth", "<>", 0, None)]


def _condition(node: ast.expr, test: str, holds: str, constant: object, site: Site | None) -> Condition:
    at = (node.lineno, node.col_offset)
    if test in ("equality", "order") and (isinstance(constant, int) or (constant is None and test == "order")):
        return Condition(*at, _INTEGERS, holds, constant, site)
    if test != "order" and isinstance(constant, str | bytes):
        return Condition(*at, _BYTES, holds, None, site)
    return Condition(*at, "Truth", "<>", 0, None)
