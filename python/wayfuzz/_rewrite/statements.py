"""Puts probes before statements, and works out which statements can follow which."""

from typing import Literal

from .._private import ast
from .builder import Builder, placed
from .expressions import Expressions
from .tables import Block, Branch, ProbeRow

# What is rewritten: all of a module, only its functions, or only the functions that start at a line.
Scope = Literal["module", "functions"] | int

_Definition = ast.FunctionDef | ast.AsyncFunctionDef
_PLAIN_NODES = (ast.Name, ast.Attribute, ast.Constant, ast.Dict, ast.Load, ast.Store)


def rewrite(tree: ast.Module, file: str, scope: Scope, domains: frozenset[str]) -> tuple[bytes, list[ProbeRow]]:
    """Changes a module's tree. Returns the JSON of its tables, and its probes."""
    builder = Builder(file, domains)
    expressions = Expressions(builder)
    statements = Statements(builder, expressions)
    if scope == "module":
        tree.body = statements.body(tree.body)
    else:
        statements.functions_in(tree, None if scope == "functions" else scope)
    expressions.finish()
    return builder.tables.finish()


def _does_nothing(node: ast.stmt) -> bool:
    """Whether it is a declaration or a docstring. Some of those have to come first."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Global() | ast.Nonlocal() | ast.ImportFrom(module="__future__"):
            return True
    return False


def _always_goes_on(node: ast.stmt) -> bool:
    """Whether it only moves values about, so that the next statement can share its edge."""
    return isinstance(node, ast.Assign | ast.AnnAssign) and all(
        isinstance(inner, _PLAIN_NODES) for child in ast.iter_child_nodes(node) for inner in ast.walk(child)
    )


def _first_line(node: _Definition | ast.Lambda) -> int:
    """The line that its code has for `co_firstlineno`."""
    return node.lineno if isinstance(node, ast.Lambda) or not node.decorator_list else node.decorator_list[0].lineno


class _Loop:
    """The statements that leave a loop, and those that go on with its next round."""

    def __init__(self) -> None:
        self.breaks: list[Block] = []
        self.continues: list[Block] = []


class Statements:
    """Rewrites statements in place."""

    def __init__(self, builder: Builder, expressions: Expressions) -> None:
        self._builder = builder
        self._expressions = expressions
        # The blocks after which the next statement can run.
        self._open: list[Block] = []
        self._loops: list[_Loop] = []
        self._class_name: str | None = None

    def functions_in(self, node: ast.AST, line: int | None) -> None:
        """Rewrites only the functions in a tree, or those of them that start at a line."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, _Definition) and line in (None, _first_line(child)):
                self._class_name = node.name if isinstance(node, ast.ClassDef) else None
                self._function_body(child)
            elif isinstance(child, ast.Lambda) and line in (None, _first_line(child)):
                self._expressions.lambda_body(child)
            else:
                self.functions_in(child, line)

    def body(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        needs_probe = True
        for node in nodes:
            if _does_nothing(node):
                result.append(node)
                continue
            if needs_probe:
                result.append(self._probe(node))
            needs_probe = self._builder.watches_statements or not _always_goes_on(node)
            self._builder.statement.lines.add(node.lineno)
            result += self._statement(node)
        return result

    def _probe(self, at: ast.stmt) -> ast.stmt:
        edge = self._builder.start_statement(at)
        for block in self._open:
            block.next.append(self._builder.statement)
        self._open = [self._builder.statement]
        return placed(ast.Expr(edge), at)

    def _arm(self, nodes: list[ast.stmt], after: list[Block], at: ast.stmt) -> tuple[list[ast.stmt], Block]:
        """Rewrites one way of a branch, which follows some blocks. Even an empty way gets a block, which is returned."""
        blocks = self._builder.function.blocks
        count = len(blocks)
        self._open = after
        result = self.body(nodes)
        if len(blocks) == count:
            result.append(self._probe(at))
        return result, blocks[count]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.If():
                self._if(node)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.Match():
                self._match(node)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    item.context_expr = self._expressions.rewritten(item.context_expr)
                head = self._builder.statement
                node.body = self.body(node.body)
                # The context manager may swallow an exception.
                self._open = self._open or [head]
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._expressions.defaults(node.args)
                self._function_body(node)
            case ast.ClassDef():
                outer, self._class_name = self._class_name, node.name
                node.body = self.body(node.body)
                self._class_name = outer
            case _:
                return self._simple_statement(node)
        return [node]

    def _simple_statement(self, node: ast.stmt) -> list[ast.stmt]:
        expressions = self._expressions
        appended = expressions.scans.appends_to(node)
        expressions.collects_words = not isinstance(node, ast.Raise)
        match node:
            case ast.AnnAssign():
                node.value = node.value and expressions.rewritten(node.value)
            case ast.Assign(value=ast.BinOp() as total) if appended:
                total.right = expressions.rewritten(total.right)
            case ast.TypeAlias():
                pass
            case _:
                expressions.generic_visit(node)
        expressions.collects_words = True
        if isinstance(node, ast.Break | ast.Continue) and self._loops:
            loop = self._loops[-1]
            (loop.breaks if isinstance(node, ast.Break) else loop.continues).extend(self._open)
        if isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue):
            self._open = []
        if appended:
            return expressions.scans.around_append(node, appended)
        return [expressions.scans.addition(node) if isinstance(node, ast.AugAssign) else node]

    def _function_body(self, node: _Definition) -> None:
        outer = (self._open, self._loops, self._class_name)
        class_name = self._class_name
        self._open, self._loops, self._class_name = [], [], None
        with self._builder.in_function(node.name, node.lineno, class_name):
            if class_name:
                lines = (_first_line(node), node.end_lineno or node.lineno)
                self._builder.tables.methods.append((*lines, self._builder.function.name))
            node.body = self.body(node.body)
        self._open, self._loops, self._class_name = outer

    def _if(self, node: ast.If) -> None:
        head = self._builder.statement
        node.test = self._expressions.rewritten(node.test)
        node.body, if_true = self._arm(node.body, [head], node)
        head.branch = Branch(node.lineno, *self._expressions.conditions_of(node.test), if_true)
        after_body = self._open
        node.orelse, _ = self._arm(node.orelse, [head], node)
        self._open = self._open + after_body

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        head = self._builder.statement
        if isinstance(node, ast.While):
            node.test = self._expressions.rewritten(node.test)
        else:
            node.iter = self._expressions.rewritten(node.iter)
        loop = _Loop()
        self._loops.append(loop)
        self._builder.loop_depth += 1
        node.body, each_round = self._arm(node.body, [head], node)
        each_round.loop = (self._builder.loop_depth, node.lineno)
        self._builder.loop_depth -= 1
        self._loops.pop()
        round_ends = self._open + loop.continues
        for block in round_ends:
            block.next.append(each_round)
        self._open = [head, *round_ends]
        if isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value:
            self._open = []
        elif isinstance(node, ast.While):
            head.branch = Branch(node.lineno, *self._expressions.conditions_of(node.test), each_round)
        node.orelse = self.body(node.orelse)
        self._open = self._open + loop.breaks

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        head = self._builder.statement
        node.body = self.body(node.body)
        node.orelse = self.body(node.orelse)
        ends = self._open
        for handler in node.handlers:
            handler.body, block = self._arm(handler.body, [head], node)
            block.lines.add(handler.lineno)
            ends = ends + self._open
        self._open = [*ends, head] if node.finalbody else ends
        node.finalbody = self.body(node.finalbody)

    def _match(self, node: ast.Match) -> None:
        head = self._builder.statement
        node.subject = self._expressions.rewritten(node.subject)
        self._expressions.comparisons.subject(node)
        for case in node.cases:
            # This only collects the pattern's words, since it has nothing but constants and names.
            for inner in ast.walk(case.pattern):
                if isinstance(inner, ast.Constant):
                    self._expressions.visit(inner)
            case.guard = case.guard and self._expressions.rewritten(case.guard)
        ends = [head]
        for case in node.cases:
            case.body, block = self._arm(case.body, [head], node)
            block.lines.add(case.pattern.lineno)
            ends += self._open
        self._open = ends
