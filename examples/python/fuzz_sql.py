import contextlib
import sys

import wayfuzz

with wayfuzz.instrument_imports():
    import sqlparse


def test(data: bytes) -> None:
    with contextlib.suppress(sqlparse.exceptions.SQLParseError):
        sqlparse.parse(data.decode("utf-8", "replace"))


wayfuzz.Setup(sys.argv, test)
wayfuzz.Fuzz()
