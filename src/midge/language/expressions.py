"""Parses expressions by operator precedence."""

from collections.abc import Iterator
from contextlib import contextmanager

from midge.errors import ModelError, Source, Span
from midge.language.lexer import Token, foreign_error
from midge.language.syntax import Call, Dialect, Expression, Name, Number

MAX_DEPTH = 150
_MOST_SUBSCRIPTS = 32
#: Longer sums and products are regrouped, so that later passes can recurse over them.
_LONGEST_CHAIN = 32

_COMPARISON = 4
_NOT, _SIGN = 3, 10
_BINDING = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], _COMPARISON),
    **dict.fromkeys("+-", 6),
    **dict.fromkeys("*/", 7),
    "%*%": 8,
    "^": 11,
}
_RANGE_BINDING = {"jags": 9, "winbugs": 5}
#: An operator that may be regrouped, and the one that undoes it.
_ASSOCIATIVE = {"+": "-", "*": "/", "&&": "", "||": ""}
_GROUP = {member: head for head, undo in _ASSOCIATIVE.items() for member in (head, undo)}


def too_deep(span: Span) -> ModelError:
    return ModelError(
        f"The model is nested more than {MAX_DEPTH} levels deep here. "
        "Give the inner parts names of their own.",
        span,
    )


class ExpressionParser:
    """A position in a list of tokens, and the expressions that can be read from there."""

    def __init__(self, source: Source, tokens: list[Token], dialect: Dialect) -> None:
        self.source = source
        self.tokens = tokens
        self.dialect = dialect
        self.binding = {**_BINDING, ":": _RANGE_BINDING[dialect]}
        self.position = 0
        self.token = tokens[0]
        self.depth = 0

    def advance(self) -> Token:
        token = self.token
        self.position += 1
        self.token = self.tokens[self.position]
        return token

    def accept(self, kind: str) -> bool:
        found = self.token.kind == kind
        if found:
            self.advance()
        return found

    def ahead(self, steps: int = 1) -> Token:
        return self.tokens[min(self.position + steps, len(self.tokens) - 1)]

    def span_of(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def span_from(self, first: Token) -> Span:
        return Span(self.source, first.start, self.tokens[self.position - 1].end)

    def error(self, message: str, *earlier: Span) -> ModelError:
        """An error at the current token."""
        if self.token.kind == "foreign":
            return foreign_error(self.token, self.source)
        return ModelError(message, *earlier, self.span_of(self.token))

    def expected(self, what: str, advice: str = "") -> ModelError:
        found = "the text ends" if self.token.kind == "end" else f"found {self.token.text[:40]}"
        return self.error(f"Expected {what}, but {found}. {advice}".rstrip())

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise too_deep(self.span_of(self.token))
        yield
        self.depth -= 1

    def expression(self, looser_than: int = 0) -> Expression:
        """An operand, and the operators after it that bind more tightly than the given level."""
        with self.deeper():
            first = self.token
            left = self.operand()
            while (level := self.binding.get(self.token.kind, 0)) > looser_than:
                steps: list[tuple[str, Expression, Span]] = []
                while self.binding.get(self.token.kind) == level:
                    if steps and (level == _COMPARISON or self.token.kind == ":"):
                        raise self.chain_error()
                    operator = self.advance().kind
                    right = self.expression(level - (operator == "^"))
                    steps.append((operator, right, self.span_from(first)))
                if len(steps) > _LONGEST_CHAIN and steps[0][0] in _GROUP:
                    left = _regrouped(left, steps)
                else:
                    for operator, right, span in steps:
                        left = Call(span, operator, (left, right))
            return left

    def chain_error(self) -> ModelError:
        if self.token.kind == ":":
            return self.error("A range has two ends and no step, as in 1:n.")
        return self.error("Comparisons cannot be chained. Write a < b && b < c.")

    def operand(self) -> Expression:
        first = self.token
        value: Expression
        if first.kind == "name":
            value = self.call() if self.ahead().kind == "(" else self.variable()
        elif self.accept("number"):
            value = Number(self.span_of(first), float(first.text))
        elif self.accept("("):
            value = self.expression()
            self.close(first, ")")
        elif self.accept("+"):
            value = self.expression(_SIGN)
        elif first.kind in ("-", "!"):
            function, level = ("negate", _SIGN) if self.advance().kind == "-" else ("!", _NOT)
            argument = self.expression(level)
            value = Call(self.span_from(first), function, (argument,))
        else:
            raise self.expected("a number, a name or (")
        if self.token.kind == "[":
            raise self.error(
                "Only a name takes subscripts, all in one pair of brackets, as in x[i, j]. "
                "Give this value a name of its own first."
            )
        return value

    def variable(self) -> Name:
        first = self.advance()
        subscripts = self.items("]") if self.token.kind == "[" else None
        span = self.span_from(first)
        if len(subscripts or ()) > _MOST_SUBSCRIPTS:
            raise ModelError(f"An array has at most {_MOST_SUBSCRIPTS} subscripts.", span)
        return Name(span, first.text, subscripts)

    def call(self) -> Call:
        first = self.advance()
        if first.text == "if":
            raise no_such_statement(first.text, self.span_of(first))
        items = self.items(")")
        arguments = tuple(item for item in items if item is not None)
        span = self.span_from(first)
        if len(arguments) < len(items) > 1:
            raise ModelError(f"An argument of {first.text} is empty. Is a comma too many?", span)
        # WinBUGS documents its trunc as the floor.
        floors = first.text == "trunc" and self.dialect == "winbugs"
        return Call(span, "floor" if floors else first.text, arguments)

    def items(self, closer: str) -> tuple[Expression | None, ...]:
        """What stands between a pair of brackets, split at commas; None where nothing does."""
        opener = self.advance()
        items: list[Expression | None] = []
        while not items or self.accept(","):
            items.append(None if self.token.kind in (",", closer) else self.expression())
        self.close(opener, closer)
        return tuple(items)

    def close(self, opener: Token, closer: str) -> None:
        if self.accept(closer):
            return
        if self.token.kind == "=":
            raise self.error(
                "Arguments have no names: give them in order. To compare two values, write ==."
            )
        if self.token.kind == "<-" and self.ahead().kind in ("name", "number"):
            raise self.error(
                "<- defines a node, and cannot stand inside brackets. To compare with a "
                "negative value, leave a space: x < -2."
            )
        raise self.error(
            f"This {opener.text} is never closed: a {closer}, a comma or an operator is missing.",
            self.span_of(opener),
        )


def no_such_statement(word: str, span: Span) -> ModelError:
    advice = (
        "Use for (i in 1:n) { ... }, with limits that the data fix."
        if word in ("while", "repeat")
        else "Choose between values with y <- ifelse(condition, a, b)."
    )
    return ModelError(f"The BUGS language has no {word} statement. {advice}", span)


def _regrouped(first: Expression, steps: list[tuple[str, Expression, Span]]) -> Expression:
    """``a - b + c - d`` as ``(a + c) - (b + d)``, each side a balanced tree."""
    operator = _GROUP[steps[0][0]]
    kept = _balanced(operator, [first, *(term for sign, term, _ in steps if sign == operator)])
    undone = [term for sign, term, _ in steps if sign != operator]
    if not undone:
        return kept
    return Call(steps[-1][2], _ASSOCIATIVE[operator], (kept, _balanced(operator, undone)))


def _balanced(operator: str, terms: list[Expression]) -> Expression:
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    span = Span(terms[0].span.source, terms[0].span.start, terms[-1].span.end)
    halves = _balanced(operator, terms[:middle]), _balanced(operator, terms[middle:])
    return Call(span, operator, halves)
