"""The probes that count what built-in types copy and search. python/native/src/scan.rs says what each kind does."""

from .._private import ast
from .builder import Builder, first, last, placed
from .comparisons import constant_in

# The functions and the methods whose result, if it is new, took work for each of its items.
_COPYING_FUNCTIONS = {"bytearray", "bytes", "dict", "frozenset", "list", "set", "sorted", "str", "tuple"}
_COPYING_METHODS = {
    *("capitalize", "casefold", "center", "copy", "decode", "encode", "expandtabs", "format", "join", "ljust"),
    *("lower", "lstrip", "partition", "removeprefix", "removesuffix", "replace", "rjust", "rpartition", "rsplit"),
    *("rstrip", "split", "splitlines", "strip", "title", "tobytes", "translate", "union", "upper", "zfill"),
}
_READING_FUNCTIONS = {"max", "min", "sum"}
# The work of a method, by its name and its number of arguments.
_METHOD_WORK = {
    ("find", 1): "search",
    ("index", 1): "search",
    ("remove", 1): "search",
    ("count", 1): "count",
    ("insert", 2): "shift",
    ("pop", 1): "shift",
}


def _is_number(node: ast.expr) -> bool:
    return isinstance(constant_in(node), int | float)


class Scans:
    """Wraps expressions and statements, whose own parts have been rewritten already."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._is_on = builder.watches_scans

    def _pair(self, work: str, a: ast.expr, b: ast.expr) -> tuple[ast.expr, ast.expr]:
        probe = self._builder.scan(work)
        return first(probe, a), last(probe, b)

    def copy(self, node: ast.expr) -> ast.expr:
        return last(self._builder.scan("copy"), node) if self._is_on else node

    def operation(self, node: ast.BinOp) -> ast.expr:
        may_copy = isinstance(node.op, ast.Mult) or (
            isinstance(node.op, ast.Add | ast.Mod | ast.BitOr) and not (_is_number(node.left) or _is_number(node.right))
        )
        return self.copy(node) if may_copy else node

    def compare(self, node: ast.Compare) -> None:
        is_search = len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn)
        if self._is_on and is_search and constant_in(node.comparators[0]) is None:
            node.left, node.comparators[0] = self._pair("search_within", node.left, node.comparators[0])

    def call(self, node: ast.Call) -> ast.expr:
        if not self._is_on:
            return node
        has_plain_arguments = not any(isinstance(argument, ast.Starred) for argument in node.args)
        match node.func:
            case ast.Name(id=name) if name in _READING_FUNCTIONS and len(node.args) == 1 and has_plain_arguments:
                node.args[0] = last(self._builder.scan("read"), node.args[0])
            case ast.Name(id=name) if name in _COPYING_FUNCTIONS:
                return self.copy(node)
            case ast.Attribute(attr=name) if name in _COPYING_METHODS:
                return self.copy(node)
            case ast.Attribute(attr=name) as method if has_plain_arguments and (name, len(node.args)) in _METHOD_WORK:
                method.value, node.args[0] = self._pair(_METHOD_WORK[name, len(node.args)], method.value, node.args[0])
        return node

    def deletion(self, node: ast.Subscript) -> None:
        if self._is_on and not isinstance(node.slice, ast.Slice | ast.Tuple):
            node.value, node.slice = self._pair("shift", node.value, node.slice)

    def appends_to(self, node: ast.stmt) -> ast.Name | None:
        """The variable that a statement may extend. CPython does that in place only if the sum is stored at once."""
        match node:
            case ast.AugAssign(target=ast.Name() as name, op=ast.Add(), value=added):
                pass
            case ast.Assign(
                targets=[ast.Name(id=target)], value=ast.BinOp(left=ast.Name() as name, op=ast.Add(), right=added)
            ) if name.id == target:
                pass
            case _:
                return None
        return name if self._is_on and not _is_number(added) else None

    def around_append(self, node: ast.stmt, name: ast.Name) -> list[ast.stmt]:
        """The statement, between two that show a probe the variable's value."""
        before, after = self._pair("append", *(placed(ast.Name(name.id, ast.Load()), name) for _ in range(2)))
        return [placed(ast.Expr(before), node), node, placed(ast.Expr(after), node)]

    def addition(self, node: ast.AugAssign) -> ast.stmt:
        """Has a probe do `name.field += value`, or `name[key] += value`, if naming the target twice does no harm."""
        target = node.target
        current: ast.expr
        match target:
            case ast.Attribute(value=ast.Name() as owner):
                current = ast.Attribute(owner, target.attr, ast.Load())
            case ast.Subscript(value=ast.Name() as owner) if isinstance(target.slice, ast.Name) or (
                constant_in(target.slice) is not None
            ):
                current = ast.Subscript(owner, target.slice, ast.Load())
            case _:
                return node
        may_rebind = any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node.value))
        if not self._is_on or not isinstance(node.op, ast.Add) or _is_number(node.value) or may_rebind:
            return node
        pair = placed(ast.Tuple([placed(current, target), node.value], ast.Load()), node)
        return placed(ast.Assign([target], last(self._builder.scan("add"), pair)), node)
