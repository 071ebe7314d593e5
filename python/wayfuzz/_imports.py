"""Instruments modules as they are imported."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from . import _extensions, _units
from ._functions import instrument_modules


class _Choice:
    """The modules that one call of `instrument_imports` is for."""

    def __init__(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        for name in [*include, *exclude]:
            if not isinstance(name, str):
                raise TypeError(f"instrument_imports takes the names of modules, and {name!r} is no string")
            if not name or name.startswith("."):
                raise ValueError(f"instrument_imports takes the absolute names of modules, and {name!r} is not one")
        self.packages = {name.partition(".")[0] for name in include}
        self.takes_all = not include
        self._exclude = tuple(f"{name}." for name in exclude)

    def has(self, name: str) -> bool:
        return (self.takes_all or name.partition(".")[0] in self.packages) and not f"{name}.".startswith(self._exclude)


class _Loader(SourceFileLoader):
    """Loads a source file with probes."""

    def get_code(self, fullname: str) -> CodeType:
        return _units.load(self.get_data(self.path), self.path, "module")


class _Finder:
    """Asks the other finders for each module, and changes its loader if it is to be instrumented."""

    def __init__(self) -> None:
        self.choices: list[_Choice] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None:
            return None
        if isinstance(spec.loader, ExtensionFileLoader):
            _extensions.prepare_for(spec.loader.path)
        choices = [choice for choice in self.choices if choice.has(name)]
        if choices and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
            for choice in choices:
                choice.packages.add(name.partition(".")[0])
        return spec


_finder = _Finder()
sys.meta_path.insert(0, _finder)


@contextmanager
def instrument_imports(
    include: Sequence[str] | None = None, exclude: Sequence[str] | None = None, enable_loader_override: bool = True
) -> Iterator[None]:
    """Instruments the modules that are first imported inside the `with`, and those of their packages that come later.

    With `include`, only those packages are instrumented, even if they were imported before. `exclude` leaves modules
    and packages out. The last argument is Atheris's, and has no effect.
    """
    choice = _Choice(_listed(include), _listed(exclude))
    if not choice.takes_all:
        instrument_modules(choice.has)
    _finder.choices.append(choice)
    try:
        yield
    finally:
        choice.takes_all = False


def _listed(names: Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or []
