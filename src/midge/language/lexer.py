"""Splits BUGS text into tokens, and explains the characters that the language lacks."""

import re
import unicodedata
from typing import NamedTuple

from midge.errors import ModelError, Source, Span

MAX_CHARACTERS = 2_000_000


class Token(NamedTuple):
    #: ``name``, ``number``, ``end``, ``foreign`` (no part of the language) or the symbol itself.
    kind: str
    text: str
    start: int
    end: int


_TOKEN = re.compile(
    r"""
      (?P<space>[\s\ufeff\u200b\x1a]+ | \#[^\r\n]* | /\*.*?\*/)
    | (?P<name>[A-Za-z][A-Za-z0-9._]*)
    | (?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![A-Za-z_.]))
    | (?P<symbol><- | <= | >= | == | != | && | \|\| | \*\* | %\*%
        | -(?!>) | /(?![*/]) | [+*^:<>=!~(){}\[\],;])
    | (?P<foreign>[0-9._][\w.]* | -> | /[*/] | %[^%\s]{0,3}% | .)
    """,
    re.VERBOSE | re.DOTALL,
)

_ADVICE = {
    "/*": "This comment is never closed. End it with */.",
    "//": "A comment starts with #, not //.",
    "->": "There is no -> operator. Write the name first, as in x <- 1.",
    "&": "There is no & operator. Write && for 'and'.",
    "|": "There is no | operator. Write || for 'or'.",
    "%%": "There is no %% operator. Write a - b * trunc(a / b) for the remainder.",
    "%/%": "There is no %/% operator. Write trunc(a / b) for whole-number division.",
    "%_%": "%_% belongs to models written as R functions. Delete it.",
    "$": "There are no lists or data frames in a model. Give each column as a variable of its own.",
    "\u2212": "This is a typeset minus sign. Retype it as -.",
    "\u2013": "This is a dash from a word processor. Retype it as -.",
    "\u2014": "This is a dash from a word processor. Retype it as -.",
    "\u223c": "This is a typeset tilde. Retype it as ~.",
    "\u02dc": "This is a typeset tilde. Retype it as ~.",
    "\u2190": "This is a typeset arrow. Retype it as <-.",
    **dict.fromkeys(
        "\"'`\u2018\u2019\u201c\u201d",
        "There is no quoted text in a model. Code categories as the numbers 1, 2, ...",
    ),
}


def tokenize(source: Source) -> list[Token]:
    """The tokens up to the first foreign one, and then ``end``."""
    if len(source.text) > MAX_CHARACTERS:
        raise ModelError(
            f"{source.name} has {len(source.text):,} characters; the limit is {MAX_CHARACTERS:,}. "
            "Write repeated relations as loops, and keep numbers in a data file."
        )
    tokens = []
    for match in _TOKEN.finditer(source.text):
        kind, text = match.lastgroup or "", match.group()
        if kind == "symbol":
            kind = "^" if text == "**" else text
        if kind != "space":
            tokens.append(Token(kind, text, *match.span()))
        if kind == "foreign":
            break
    last = tokens[-1].end if tokens else 0
    return [*tokens, Token("end", "", last, last)]


def foreign_error(token: Token, source: Source) -> ModelError:
    text = token.text
    if text in _ADVICE:
        message = _ADVICE[text]
    elif re.fullmatch(r"[0-9]+L", text):
        message = f"A model has no integer suffix. Write {text[:-1]}."
    elif text[0] in "0123456789._":
        message = (
            f"{text[:40]} is neither a number nor a name. "
            "A name starts with a letter, and a product needs *."
        )
    elif text.isascii() and text.isprintable():
        message = f"{text} is not part of the BUGS language."
    else:
        character = unicodedata.name(text[0], f"U+{ord(text[0]):04X}").lower()
        message = (
            f"The character '{character}' is not part of the BUGS language. "
            "Names use the letters A to Z, digits, . and _."
        )
    return ModelError(message, Span(source, token.start, token.end))
