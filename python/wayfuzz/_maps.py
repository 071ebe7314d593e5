"""A harness's own feedback: the Python forms of `DSF_NEW`, `DSF_COST`, `DSF_LIMIT` and `DSF_ASSUME`."""

from collections.abc import Callable
from typing import Literal, get_args

from ._runtime import native

# They are in the order of their numbers in the runtime.
ReducerName = Literal["max", "min", "log_bucket", "bit_union", "bit_intersect"]
_SET, _INC, _MAX, _MIN, _BIT = range(5)
_LARGEST = 2**64 - 1
_MOST_KEYS = 2**24


class Map:
    """A map from keys to values, which each run fills anew. An input that moves the aggregate of a key is kept.

    Its keys are the integers below `keys`. A larger one wraps round, and any other key stands for its hash.
    A value is from 0 to 2**64 - 1, and one outside counts as the nearer of the two.

    `reducer` folds a run's value into the aggregate, which starts at `first`. It may be a function of those two.
    With `cost`, growth in the map is searched for and proven; a string names that cost. With `limit`, a run that takes
    a key past that value is a finding.
    """

    __slots__ = ("_number",)

    def __init__(
        self,
        name: str,
        keys: int = 1,
        reducer: ReducerName | Callable[[int, int], int] = "max",
        *,
        first: int = 0,
        cost: bool | str = False,
        limit: int | None = None,
    ) -> None:
        names = get_args(ReducerName)
        if not callable(reducer) and reducer not in names:
            raise ValueError(f"there is no reducer {reducer!r}: give a function, or one of {', '.join(names)}")
        if not 1 <= keys <= _MOST_KEYS:
            raise ValueError(f"the map {name} has {keys} keys: give it 1 to {_MOST_KEYS}; larger keys wrap round")
        number, function = (0, reducer) if callable(reducer) else (names.index(reducer), None)
        resource = cost if isinstance(cost, str) else "" if cost else None
        limit = None if limit is None else _clamped(limit)
        self._number = native.new_map(name, keys, number, function, _clamped(first), resource, limit)

    def _write(self, operation: int, key: object, value: float) -> None:
        native.write_map(self._number, operation, key if type(key) is int else hash(key), _clamped(value))

    def set(self, key: object, value: float) -> None:
        """Sets the value at a key."""
        self._write(_SET, key, value)

    def inc(self, key: object, amount: float = 1) -> None:
        """Adds to the value at a key."""
        self._write(_INC, key, amount)

    def max(self, key: object, value: float) -> None:
        """Keeps the larger of this value and the one that the run has written at the key."""
        self._write(_MAX, key, value)

    def min(self, key: object, value: float) -> None:
        """Keeps the smaller of them."""
        self._write(_MIN, key, value)

    def bit(self, key: object, bits: int) -> None:
        """Sets some bits of the value at a key."""
        self._write(_BIT, key, bits)

    def get(self, key: object) -> int:
        """The value that this run has written at a key, or zero."""
        return native.read_map(self._number, key if type(key) is int else hash(key))

    def discard(self) -> None:
        """Clears all that this run has written."""
        native.discard_map(self._number)

    __setitem__ = set
    __getitem__ = get
    # Python would otherwise iterate by `__getitem__`, for ever.
    __iter__ = None


def _clamped(value: float) -> int:
    return _LARGEST if value > _LARGEST else int(value) if value > 0 else 0


def assume(condition: object) -> bool:
    """Marks the run as invalid, for the domain `valid`, unless the condition holds. Returns whether it does."""
    if not condition:
        native.invalidate()
    return bool(condition)
