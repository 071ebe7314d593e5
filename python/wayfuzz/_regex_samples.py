"""Makes short texts that a regular expression, or a part of it, matches."""

from ._regex_program import Tree

_LONGEST_WORD = 32
# The most texts that are kept for one part. A part of many alternatives still gives each as a word of its own.
_MOST_SAMPLES = 24
# A member of each category, and of each negated one.
_MEMBERS = {"DIGIT": "1", "SPACE": " ", "WORD": "a", "NOT_DIGIT": "a", "NOT_SPACE": "a", "NOT_WORD": " "}
# A set with no more members than this gives each.
_SMALL_SET = 8
# A repetition that has to end sooner than this does no harm.
_MANY_ROUNDS = 16
_MOST_UNITS = 4


class Samples:
    """What one expression gives to the search."""

    def __init__(self, tree: Tree, is_bytes: bool) -> None:
        self._words: set[str] = set()
        self._repetitions: set[tuple[str, str]] = set()
        self._sequence(tree, "")

        def encoded(text: str) -> bytes:
            return text.encode("latin-1" if is_bytes else "utf-8", errors="ignore")

        # Words for the mutators.
        self.words = sorted(encoded(word) for word in self._words if 0 < len(word) <= _LONGEST_WORD)
        # For the search for growth: a text that leads to a repetition, and one for each of its rounds.
        self.repetitions = sorted(
            (encoded(before), encoded(unit))
            for before, unit in self._repetitions
            if unit and len(before + unit) <= _LONGEST_WORD
        )

    def _sequence(self, tree: Tree, before: str) -> list[str]:
        """Texts that some parts in a row match: the plainest, and then that with one part changed."""
        parts: list[list[str]] = []
        plainest: list[str] = []
        for operation, argument in tree:
            parts.append(self._part(operation.name, argument, before + "".join(plainest)))
            plainest.append(parts[-1][0])
        texts = ["".join(plainest)]
        for index, samples in enumerate(parts):
            start, end = "".join(plainest[:index]), "".join(plainest[index + 1 :])
            texts += [start + other + end for other in samples[1 : _MOST_SAMPLES - len(texts) + 1]]
        literals = "".join(chr(item) if operation.name == "LITERAL" else "\0" for operation, item in tree)
        self._words.update(texts, literals.split("\0"))
        return texts

    def _part(self, name: str, argument: Tree, before: str) -> list[str]:
        match name:
            case "LITERAL":
                return [chr(argument)]
            case "ANY" | "NOT_LITERAL":
                return ["b" if argument == ord("a") else "a"]
            case "IN":
                return _members(argument)
            case "BRANCH":
                return [text for tree in argument[1] for text in self._sequence(tree, before)]
            case "SUBPATTERN":
                return self._sequence(argument[3], before)
            case "ATOMIC_GROUP":
                return self._sequence(argument, before)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, tree = argument
                once = self._sequence(tree, before)
                if most >= _MANY_ROUNDS:
                    # A search that is made at each start of a match is slow if the start itself is repeated.
                    self._repetitions.update([*((before, unit) for unit in once[:_MOST_UNITS]), ("", before + once[0])])
                return [text * min(least, _LONGEST_WORD) for text in once] if least else ["", *once]
            case "ASSERT" | "ASSERT_NOT":
                self._sequence(argument[1], before)
        return [""]


def _members(items: Tree) -> list[str]:
    members = []
    for operation, item in items:
        match operation.name:
            case "NEGATE":
                return ["a"]
            case "LITERAL":
                members.append(chr(item))
            case "RANGE":
                members.append(chr(item[0]))
            case "CATEGORY":
                members.append(_MEMBERS.get(item.name.removeprefix("CATEGORY_"), "a"))
    return members[:_SMALL_SET] or [""]
