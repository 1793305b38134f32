"""Cuts a typed formula into tokens, reading the symbols that people paste from papers."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..settings import suggestion


class FormulaError(ValueError):
    """What is wrong with a formula, and at which character, counting from 1."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(f"At character {position}: {message}")
        self.position = position


class Token(NamedTuple):
    """A piece of a formula. The `text` of a symbol is its plain spelling."""

    kind: Literal["number", "name", "symbol", "superscript", "end"]
    text: str
    position: int


_PLAIN = str.maketrans(
    {
        **dict.fromkeys("−–—‐‑", "-"),
        **dict.fromkeys("·⋅×∗•", "*"),
        **dict.fromkeys("÷∕⁄", "/"),
        **dict.fromkeys("\u200b\u2060\ufeff", " "),
        "ˆ": "^",
        "𝑥": "x",
        "𝑦": "y",
        "𝑒": "e",
        "𝜋": "π",
        **{chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)},  # Full-width forms.
    }
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_HEADING = re.compile(r"\s*(?:[a-z]\w*\s*\(\s*x\s*,\s*y\s*\)|[fzlj]|loss)\s*=", re.IGNORECASE)
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<name>(?:log10|log2|[A-Za-zπθκ])+)"
    r"|(?P<symbol>\*\*|[-+*/^()\[\]{},|√])"
    r"|(?P<superscript>[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)"
    r"|\s+"
)


def _names(word: str, position: int, known: list[str]) -> list[Token]:
    """A run of letters as known names, the longest first: `xy` is x and y, `xsin` x and sin."""
    tokens, at = [], 0
    while at < len(word):
        name = max((n for n in known if word.startswith(n, at)), key=len, default=None)
        if name is None:
            hint = "The variables are x and y." if len(word) == 1 else suggestion(word, known)
            raise FormulaError(f"'{word[:30]}' is not a name I know. {hint}", position)
        tokens.append(Token("name", name, position + at))
        at += len(name)
    return tokens


def tokenize(formula: str, names: Iterable[str]) -> list[Token]:
    """The tokens of `formula`, without any leading `f(x, y) =`, and then an end token."""
    text, known = formula.translate(_PLAIN), list(names)
    heading = _HEADING.match(text)
    tokens: list[Token] = []
    at = heading.end() if heading else 0
    while at < len(text):
        found = _TOKEN.match(text, at)
        if not found:
            raise FormulaError(f"{formula[at]!r} cannot be used in a formula.", at + 1)
        piece = found.group()
        if found.lastgroup == "name":
            tokens += _names(piece.lower(), at + 1, known)
        elif found.lastgroup == "number":
            tokens.append(Token("number", piece, at + 1))
        elif found.lastgroup == "superscript":
            tokens.append(Token("superscript", piece.translate(_RAISED), at + 1))
        elif found.lastgroup == "symbol":
            tokens.append(Token("symbol", "^" if piece == "**" else piece, at + 1))
        at = found.end()
    return [*tokens, Token("end", "", len(text) + 1)]
