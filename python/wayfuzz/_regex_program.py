"""Turns the tree that `re` parses an expression into, into a program for the model in python/native/src/regex."""

import re
from typing import Any

# A list of operations, each a name from `re._constants` and its argument.
Tree = Any

_ORDERS = {"MAX_REPEAT": "greedy", "MIN_REPEAT": "lazy", "POSSESSIVE_REPEAT": "possessive"}
_ONE_LETTER = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_NEWLINE = ord("\n")
_TYPE_FLAGS = re.ASCII | re.LOCALE | re.UNICODE


class Program:
    """The instructions for an expression, in the JSON of the model's `Instruction`. It raises `KeyError` for one that
    it does not know."""

    def __init__(self, tree: Tree, flags: int) -> None:
        self.instructions: list[Any] = ["enter"]
        # The first registers are the starts and the ends of the groups.
        self.registers: int = 2 * tree.state.groups
        # Saving groups takes time, and matters only if the expression refers to them.
        self._saves_groups = "GROUPREF" in repr(tree)
        self._add(tree, flags)
        self.instructions.append("match")

    def _add(self, tree: Tree, flags: int) -> None:
        for operation, argument in tree:
            name = operation.name
            if name in _ONE_LETTER:
                self.instructions.append({"letter": _letters(name, argument, flags)})
            elif name in _ORDERS:
                self._repeat(_ORDERS[name], *argument, flags=flags)
            elif name in ("ASSERT", "ASSERT_NOT"):
                behind = argument[1].getwidth()[0] if argument[0] < 0 else 0
                self._nested("look", {"behind": behind, "is_wanted": name == "ASSERT"}, argument[1], flags)
            else:
                _OTHERS[name](self, argument, flags)

    def _open(self, name: str, fields: dict[str, Any]) -> dict[str, Any]:
        """Adds an instruction, and returns its fields so that a later step can be set in them."""
        self.instructions.append({name: fields})
        return fields

    def _nested(self, name: str, fields: dict[str, Any], tree: Tree, flags: int) -> None:
        self._open(name, fields)
        self._add(tree, flags)
        self.instructions.append("return")
        fields["exit"] = len(self.instructions)

    def _repeat(self, order: str, least: int, most: int, tree: Tree, *, flags: int) -> None:
        counts = {"least": least, "most": int(most), "order": order}
        if letters := _only_letter(tree, flags):
            self._open("run", {**counts, "letters": letters})
            return
        atomic = self._open("atomic", {}) if order == "possessive" else None
        register, self.registers = self.registers, self.registers + 2
        self.instructions.append({"repeat": register})
        start = len(self.instructions)
        each_round = self._open("round", {**counts, "register": register})
        if atomic is None:
            self._add(tree, flags)
        else:
            self._nested("atomic", {}, tree, flags)
        self.instructions.append({"jump": start})
        each_round["exit"] = len(self.instructions)
        if atomic is not None:
            self.instructions.append("return")
            atomic["exit"] = len(self.instructions)

    def branch(self, argument: tuple[None, list[Tree]], flags: int) -> None:
        *earlier, final = argument[1]
        jumps = []
        for tree in earlier:
            either = {"either": 0}
            self.instructions.append(either)
            self._add(tree, flags)
            jumps.append({"jump": 0})
            self.instructions.append(jumps[-1])
            either["either"] = len(self.instructions)
        self._add(final, flags)
        for jump in jumps:
            jump["jump"] = len(self.instructions)

    def group(self, argument: tuple[int | None, int, int, Tree], flags: int) -> None:
        number, added, removed, tree = argument
        saves = [{"save": 2 * number}, {"save": 2 * number + 1}] if number and self._saves_groups else []
        self.instructions += saves[:1]
        self._add(tree, _changed(flags, added, removed))
        self.instructions += saves[1:]

    def atomic(self, tree: Tree, flags: int) -> None:
        self._nested("atomic", {}, tree, flags)

    def again(self, number: int, flags: int) -> None:
        self._open("again", {"register": 2 * number, "ignores_case": bool(flags & re.IGNORECASE)})

    def if_group(self, argument: tuple[int, Tree, Tree | None], flags: int) -> None:
        number, if_matched, otherwise = argument
        test = self._open("if_group", {"register": 2 * number})
        self._add(if_matched, flags)
        jump = {"jump": 0}
        self.instructions.append(jump)
        test["otherwise"] = len(self.instructions)
        self._add(otherwise or [], flags)
        jump["jump"] = len(self.instructions)

    def anchor(self, position: Any, flags: int) -> None:  # noqa: ANN401
        has_lines = flags & re.MULTILINE
        is_unicode = bool(flags & re.UNICODE)
        anchors = {
            "AT_BEGINNING": "line_start" if has_lines else "start",
            "AT_BEGINNING_STRING": "start",
            "AT_END": "line_end" if has_lines else "last_line_end",
            "AT_END_STRING": "end",
            "AT_BOUNDARY": {"boundary": {"is_wanted": True, "is_unicode": is_unicode}},
            "AT_NON_BOUNDARY": {"boundary": {"is_wanted": False, "is_unicode": is_unicode}},
        }
        self.instructions.append({"at": anchors[position.name]})

    def failure(self, _: object, flags: int) -> None:
        self.instructions.append({"letter": _letters("IN", [], flags)})


_OTHERS: dict[str, Any] = {
    "BRANCH": Program.branch,
    "SUBPATTERN": Program.group,
    "ATOMIC_GROUP": Program.atomic,
    "GROUPREF": Program.again,
    "GROUPREF_EXISTS": Program.if_group,
    "AT": Program.anchor,
    "FAILURE": Program.failure,
}


def _changed(flags: int, added: int, removed: int) -> int:
    return ((flags & ~_TYPE_FLAGS if added & _TYPE_FLAGS else flags) | added) & ~removed


def _only_letter(tree: Tree, flags: int) -> dict[str, Any] | None:
    """The set of a tree that is one character, perhaps in groups that capture nothing."""
    if len(tree) != 1:
        return None
    operation, argument = tree[0]
    if operation.name == "SUBPATTERN" and argument[0] is None:
        return _only_letter(argument[3], _changed(flags, argument[1], argument[2]))
    return _letters(operation.name, argument, flags) if operation.name in _ONE_LETTER else None


def _letters(name: str, argument: Tree, flags: int) -> dict[str, Any]:
    ranges, categories = [], []
    is_negated = name in ("NOT_LITERAL", "ANY")
    if name == "ANY":
        ranges = [] if flags & re.DOTALL else [(_NEWLINE, _NEWLINE)]
    elif name != "IN":
        ranges = [(argument, argument)]
    for operation, item in argument if name == "IN" else []:
        if operation.name == "NEGATE":
            is_negated = True
        elif operation.name == "CATEGORY":
            # Its name is such as `CATEGORY_NOT_DIGIT`.
            categories.append((item.name.rpartition("_")[2].lower(), "_NOT_" not in item.name))
        else:
            ranges.append({"LITERAL": (item, item), "RANGE": item}[operation.name])
    return {
        "ranges": ranges,
        "categories": categories,
        "is_negated": is_negated,
        "ignores_case": bool(flags & re.IGNORECASE),
        "is_unicode": bool(flags & re.UNICODE),
    }
