"""Seeded changes to bytes, text and JSON."""

import copy
import random
from collections.abc import Iterator
from typing import Any

# What means something in one format or another.
PIECES = [
    *"\0\r\n\t\"'`\\{}[]()<>:,.=#*?!&|$%@~-_/ 09é😀\u202e\ufeff",
    *["\r\n", "---", "${", "$(", "<!--", "-->", "![", "```", "%00", "%ff", "\\u", "\\ud800", "null", "1e999", "-1"],
    *["9" * 20, "$serde_json::private::RawValue"],
]
NUMBERS = [0, 1, -1, 0.5, 255, 2**31, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1, 2**64, 1e308, -1e308]
VALUES = [None, True, "", "é" * 3000, [], {}, [None], {"": {}}, {"$serde_json::private::RawValue": "1"}, *NUMBERS]


class Mutator:
    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)

    def data(self, original: bytes) -> bytes:
        pick, data = self.random.choice, bytearray(original)
        for _ in range(pick([1, 1, 2, 4])):
            start = self.random.randint(0, len(data))
            span = slice(start, start + pick([0, 1, 1, 4, 30]))
            piece, byte = pick(PIECES).encode(), self.random.randbytes(1)
            data[span] = pick([b"", b"", piece, piece, piece, piece * pick([3, 300]), data[span] * 2, byte])
        return bytes(data[: self.random.randint(0, len(data))] if self.random.random() < 0.05 else data)

    def text(self, original: str) -> str:
        return self.data(original.encode()).decode(errors="replace")

    def value(self, original: Any) -> Any:
        """A copy in which one member or item, at any depth, is changed or gone."""
        root = copy.deepcopy(original)
        places = list(_places(root))
        if not places:
            return self.random.choice(VALUES)
        holder, key = self.random.choice(places)
        old, chance = holder[key], self.random.random()
        if chance < 0.15:
            del holder[key]
        elif chance < 0.25:
            other, other_key = self.random.choice(places)
            holder[key] = copy.deepcopy(other[other_key])
        elif chance < 0.3:
            for _ in range(self.random.choice([1, 30, 118])):
                holder[key] = [holder[key]]
        elif chance < 0.75 and isinstance(old, str):
            holder[key] = self.text(old)
        else:
            holder[key] = self.random.choice(NUMBERS if chance < 0.75 and isinstance(old, int | float) else VALUES)
        return root


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
