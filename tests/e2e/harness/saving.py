"""The forms in which editors, shells and people save the same text."""

import codecs
import re
import unicodedata
from collections.abc import Callable


def _crlf(text: str) -> str:
    return text.replace("\n", "\r\n")


def decomposed(text: str) -> str:
    """With each accent as a character of its own, as in names from a Mac."""
    return unicodedata.normalize("NFD", text)


# Each must give the result of the first.
FORMS: dict[str, Callable[[str], bytes]] = {
    "clean": str.encode,
    "CRLF": lambda text: _crlf(text).encode(),
    "mixed endings": lambda text: text.replace("\n", "\r\n", text.count("\n") // 2).encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16LE": lambda text: codecs.BOM_UTF16_LE + _crlf(text).encode("utf-16-le"),
    "UTF-16BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip().encode(),
    "trailing spaces": lambda text: (text.rstrip().replace("\n", " \t\n") + " ").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
}
# For formats in which indentation means nothing.
LOOSE_FORMS = FORMS | {"indented": lambda text: re.sub(r"(?m)^", "\t ", text).encode()}
