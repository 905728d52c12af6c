"""Parses the blocks, loops and relations of a BUGS program in one dialect."""

from midge.errors import ModelError, Source, Span, suggest
from midge.language.expressions import MAX_DEPTH, ExpressionParser, no_such_statement, too_deep
from midge.language.lexer import Token
from midge.language.syntax import (
    Bounds,
    Call,
    Deterministic,
    Dialect,
    Loop,
    Name,
    Program,
    Statement,
    Stochastic,
)
from midge.language.trees import walk

_INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}
_MISSING_FEATURES = {
    "D": "Differential equations (D(...) <- and ode.solution) are not supported. "
    "Write the solution in closed form, or as a recursion over time steps.",
    "F": "Functionals (F(x) <- with integral or solution) are not supported. "
    "Write the result in closed form, or as a sum over a grid.",
}
_FRAME = "A model is written as model { ... }."


class Parser(ExpressionParser):
    def __init__(self, source: Source, tokens: list[Token], dialect: Dialect) -> None:
        super().__init__(source, tokens, dialect)
        #: The dialects whose own punctuation, which the tree does not keep, the text uses.
        self.marks: set[Dialect] = set()
        #: The first and last token of each finished loop, to tell which one lacks its brace.
        self.loops: list[tuple[Token, Token]] = []

    def program(self) -> Program:
        declarations: list[Name] = []
        blocks: dict[str, tuple[Statement, ...]] = {}
        while self.token.kind != "end":
            word = self.token
            if word.text == "var":
                declarations += self.declarations()
            elif word.text in blocks:
                raise self.error(f"There is already a {word.text} block. Merge the two.")
            elif word.text in ("data", "model"):
                self.advance()
                if word.text == "model":
                    declarations += self.model_heading()
                else:
                    self.marks.add("jags")
                blocks[word.text] = self.block(word, f"{word.text} block")
            elif not self.accept(";"):
                raise self.stray_text(after_model="model" in blocks)
        if "model" not in blocks:
            raise ModelError(f"{self.source.name} has no model block. {_FRAME}")
        data = blocks.get("data", ())
        program = Program(self.source, tuple(declarations), data, blocks["model"], self.dialect)
        for node, _, depth in walk(program):
            if depth > MAX_DEPTH:
                raise too_deep(node.span)
        return program

    def model_heading(self) -> list[Name]:
        """What older files put between ``model`` and its brace."""
        if self.token.kind == "name" and self.ahead().kind in (";", "{"):
            self.marks.add("winbugs")
            self.advance()
        if self.accept(";"):
            self.marks.add("winbugs")
        declarations = self.declarations() if self.token.text == "var" else []
        if self.token.text in ("const", "data", "inits"):
            raise self.error(
                f"The {self.token.text} line of BUGS 0.6 is not supported. Delete it, and give "
                "constants, data and initial values in files of their own."
            )
        return declarations

    def stray_text(self, after_model: bool) -> ModelError:
        if not after_model:
            return self.expected("model", _FRAME + suggest(self.token.text, ["model", "data"]))
        if self.token.text.lower() in ("list", "inits"):
            return self.error(
                "Data and initial values cannot follow the model. Move them to files of their own."
            )
        return self.error("The model block has already ended. Is there a } too many above?")

    def declarations(self) -> list[Name]:
        self.advance()
        self.marks.add("jags")
        names: list[Name] = []
        while not names or self.accept(","):
            if self.token.kind != "name":
                raise self.expected("the name of a variable")
            names.append(self.variable())
            if None in (names[-1].subscripts or ()):
                raise ModelError("A declaration gives every size, as in x[n, 3].", names[-1].span)
        self.accept(";")
        return names

    def block(self, head: Token, what: str) -> tuple[Statement, ...]:
        if not self.accept("{"):
            raise self.expected(f"{{ to open the {what}", "The braces are compulsory.")
        statements = []
        with self.deeper():
            while not self.accept("}"):
                if self.token.kind == "end":
                    raise self.unclosed(head, what)
                if not self.accept(";"):
                    statements.append(self.statement())
        return tuple(statements)

    def unclosed(self, head: Token, what: str) -> ModelError:
        """Blames the first loop that took a brace indented as its parent's."""
        for first, last in self.loops:
            opened, closed = self.indentation(first), self.indentation(last)
            if first.start > head.start and 0 <= closed < opened:
                head, what = first, "for loop"
                break
        return ModelError(f"This {what} is never closed. Add its }}.", self.span_of(head))

    def indentation(self, token: Token) -> int:
        """The column of a token that starts its line, or else -1."""
        before = self.source.text[max(0, token.start - 200) : token.start].rpartition("\n")[2]
        return -1 if before.strip() else len(before.expandtabs(4))

    def statement(self) -> Statement:
        first, following = self.token, self.ahead().kind
        if first.kind != "name":
            raise self.expected("a relation or a for loop", "A relation starts with a name.")
        if first.text in ("if", "else", "while", "repeat") and following in ("(", "{", "name"):
            raise no_such_statement(first.text, self.span_of(first))
        if first.text == "for" and following in ("(", "name"):
            return self.loop()
        if following == "(":
            return self.linked()
        target = self.variable()
        if self.accept("~"):
            return self.stochastic(first, target)
        self.assignment(target)
        value = self.expression()
        if self.token.kind == "<-":
            raise self.error(
                "A relation has one <-. Is the line before unfinished? To compare with a "
                "negative value, leave a space: x < -2."
            )
        return Deterministic(self.span_from(first), target, value)

    def assignment(self, target: Name) -> None:
        if self.accept("="):
            self.marks.add("jags")
        elif self.token.kind == "<" and self.ahead().kind == "-":
            self.marks.add("winbugs")
            self.advance()
            self.advance()
        elif not self.accept("<-"):
            advice = ""
            if self.token.kind in self.binding:
                advice = "The left side is one node, not an expression."
            elif self.token.kind == "{":
                advice = "Is a } missing above?"
            raise self.expected(f"~ or <- after {target.span.text[:40]}", advice)

    def loop(self) -> Loop:
        first = self.advance()
        opener, counter = self.token, self.ahead()
        for kind in ("(", "name", "in"):
            if kind != (self.token.text if kind == "in" else self.token.kind):
                what = "the name of a counter" if kind == "name" else kind
                raise self.expected(what, "A loop is written for (i in 1:n) { ... }.")
            self.advance()
        values = self.expression()
        self.close(opener, ")")
        span = self.span_from(first)
        body = self.block(first, "for loop")
        self.loops.append((first, self.tokens[self.position - 1]))
        return Loop(span, counter.text, values, body)

    def linked(self) -> Deterministic:
        first = self.token
        link = self.call()
        if first.text in _MISSING_FEATURES:
            raise ModelError(_MISSING_FEATURES[first.text], link.span)
        if first.text not in _INVERSE_LINKS:
            raise ModelError(
                f"{first.text}(...) cannot start a relation. The functions allowed on the left "
                "are the links log, logit, probit and cloglog; subscripts take square brackets."
                + suggest(first.text, [*_INVERSE_LINKS, "for"]),
                link.span,
            )
        if len(link.arguments) != 1 or not isinstance(target := link.arguments[0], Name):
            raise ModelError(f"A link takes one node, as in {first.text}(p[i]) <- ...", link.span)
        if self.token.kind == "~":
            raise self.error(
                f"A link goes with <-, not ~. Write {link.span.text} <- z, "
                "and give z the distribution."
            )
        self.assignment(target)
        value = self.expression()
        span = self.span_from(first)
        return Deterministic(span, target, Call(span, _INVERSE_LINKS[first.text], (value,)))

    def stochastic(self, first: Token, target: Name) -> Stochastic:
        if self.token.kind != "name" or self.ahead().kind != "(":
            raise self.expected(
                "a distribution and its parameters after ~, as in dnorm(0, 1)",
                "To compute a node from others, use <-.",
            )
        distribution = self.call()
        if self.dialect == "winbugs":
            distribution = _in_jags_order(distribution)
        bounds = self.bounds() if self.at_bounds() else None
        if self.at_bounds():
            raise self.error(
                "A node takes one pair of bounds: truncation and censoring together are not "
                "supported. Keep T(,), and state the censoring with dinterval."
            )
        if self.token.kind in self.binding:
            raise self.error(
                "A distribution cannot be part of an expression. Draw a node with ~, "
                "then compute another from it with <-."
            )
        return Stochastic(self.span_from(first), target, distribution, bounds)

    def at_bounds(self) -> bool:
        return self.token.text in ("T", "I", "C") and self.ahead().kind == "("

    def bounds(self) -> Bounds:
        first = self.advance()
        if first.text == "C":
            self.marks.add("winbugs")
        limits = self.items(")")
        span = self.span_from(first)
        if len(limits) != 2:
            raise ModelError(
                f"{first.text} takes a lower and an upper bound with a comma between them. "
                f"Either may be blank, as in {first.text}(0,).",
                span,
            )
        return Bounds(span, limits[0], limits[1], censors=first.text != "T")


def _in_jags_order(distribution: Call) -> Call:
    """OpenBUGS's ``dhyper(n, m, N, psi)`` is JAGS's ``dhyper(m, N - m, n, psi)``."""
    if distribution.function != "dhyper" or len(distribution.arguments) != 4:
        return distribution
    drawn, marked, total, odds = distribution.arguments
    span = Span(total.span.source, marked.span.start, total.span.end)
    unmarked = Call(span, "-", (total, marked))
    return Call(distribution.span, "dhyper", (marked, unmarked, drawn, odds))
