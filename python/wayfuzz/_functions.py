"""Instruments functions that exist already, by giving them the code that their source has with probes."""

import gc
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from . import _units
from ._rewrite import Scope
from ._runtime import PACKAGE

# The modules that imports themselves run through.
_NEVER_INSTRUMENTED = ("importlib", "zipimport")


def instrument_func[Function: Callable[..., Any]](function: Function) -> Function:
    """Instruments one function in place, and returns it. What it calls is not instrumented."""
    if not try_to_instrument(function):
        raise ValueError(f"{function!r} cannot be instrumented: give a function whose source is in a file")
    return function


def try_to_instrument(function: object) -> bool:
    """Instruments a function or a method, and those that it wraps. Returns whether it is instrumented now."""
    function = getattr(function, "__func__", function)
    if hasattr(function, "__wrapped__"):
        return try_to_instrument(function.__wrapped__)
    if not isinstance(function, FunctionType):
        return False
    _instrument([function], function.__code__.co_firstlineno)
    return function.__code__ in _units.instrumented


def instrument_all() -> None:
    """Instruments every function that has been defined so far, and whose source is in a file."""
    instrument_modules(lambda name: name.partition(".")[0] not in _NEVER_INSTRUMENTED)


def instrument_script(leave_out: Container[object]) -> None:
    """Instruments the functions of the main script, and the methods of its classes."""
    names = vars(sys.modules["__main__"])
    classes = [value for value in names.values() if isinstance(value, type)]
    for value in [*names.values(), *(member for each in classes for member in vars(each).values())]:
        if type(value) is FunctionType and value.__globals__ is names and value not in leave_out:
            try_to_instrument(value)


def instrument_modules(is_wanted: Callable[[str], bool]) -> None:
    """Does the same for the functions of the modules whose names are wanted."""
    by_file: dict[str, list[FunctionType]] = {}
    for function in gc.get_objects():
        if type(function) is FunctionType and is_wanted(str(function.__globals__.get("__name__"))):
            by_file.setdefault(function.__code__.co_filename, []).append(function)
    for file in sorted(by_file):
        # The package's private copies of modules have no entry.
        _instrument([function for function in by_file[file] if _is_of_a_listed_module(function)], "functions")


def _is_of_a_listed_module(function: FunctionType) -> bool:
    module = sys.modules.get(function.__globals__["__name__"])
    return getattr(module, "__dict__", None) is function.__globals__


def _instrument(functions: list[FunctionType], scope: Scope) -> None:
    """Instruments functions of one file."""
    functions = [function for function in functions if function.__code__ not in _units.instrumented]
    if not functions:
        return
    file = functions[0].__code__.co_filename
    if file.startswith("<frozen "):
        file = functions[0].__globals__.get("__file__") or file
    if file.startswith(PACKAGE):
        return
    try:
        with open(file, "rb") as source:
            module = _units.load(source.read(), file, scope)
    except (OSError, SyntaxError):
        return
    by_shape: dict[object, list[CodeType]] = {}
    for code in _code_in([module]):
        by_shape.setdefault(_shape(code), []).append(code)
    for function in functions:
        # Two lambdas on one line may look alike, and then neither is replaced.
        match by_shape.get(_shape(function.__code__)):
            case [code]:
                function.__code__ = code


def _code_in(constants: Iterable[object]) -> Iterator[CodeType]:
    for code in constants:
        if isinstance(code, CodeType):
            yield code
            yield from _code_in(code.co_consts)


def _shape(code: CodeType) -> object:
    """What probes leave as it was. It differs if the file has been edited, or a decorator has changed the code."""
    return (
        code.co_qualname,
        code.co_firstlineno,
        code.co_flags,
        code.co_freevars,
        code.co_varnames,
        *sorted(code.co_names),
    )
