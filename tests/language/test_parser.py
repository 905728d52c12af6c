import random
import sys

import pytest

from midge.errors import ModelError, Source
from midge.language import readings, variable_names
from midge.language.lexer import MAX_CHARACTERS
from midge.language.syntax import Call, Number
from midge.language.trees import spell, walk


def program(text, dialect="jags"):
    (only,) = readings(Source(text), dialect)
    return only


def expression(text, dialect="jags"):
    return program(f"model {{ y <- {text} }}", dialect).model[0].value


def value(node):
    if isinstance(node, Number):
        return node.value
    first, *rest = map(value, node.arguments)
    if node.function == "negate":
        return -first
    method = {"+": "add", "-": "sub", "*": "mul", "/": "truediv"}[node.function]
    return getattr(first, f"__{method}__")(*rest)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("-2^2", "-(2^2)"),
        ("2^3**2", "2^(3^2)"),
        ("2^-1*3", "(2^(-1)) * 3"),
        ("-1:2", "(-1):2"),
        ("1:n+1", "(1:n) + 1"),
        ("a - b - c", "(a - b) - c"),
        ("a / b * c", "(a / b) * c"),
        ("a * B %*% c", "a * (B %*% c)"),
        ("a || b && c < d + 1", "a || (b && (c < (d + 1)))"),
        ("!a == b && c", "(!(a == b)) && c"),
        ("+a * +b", "a * b"),
        ("a\n - 3", "a - 3"),
        ("3. + .5 + 1.E-1 + 2e3", "((3 + 0.5) + 0.1) + 2000"),
        ("f (x[], M[, j], a.b_1)", "f(x[], M[, j], a.b_1)"),
        ("a /* b */ + # c\n d", "a + d"),
    ],
)
def test_precedence(text, meaning):
    assert spell(expression(text)) == meaning


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("model { a = 1; b <- 2;; }", "model { a <- 1 b <- 2 }"),
        ("model;\n{ a <- 1 } # no newline", "model { a <- 1 }"),
        ("\ufeffmodel name;\r\n{ a <-\u00a01 }", "model { a <- 1 }"),
        ("model { a < -b }", "model { a <- b }"),
        ("model { } data { a <- 1 }", "data { a <- 1 } model { }"),
        ("model { log(a[i]) <- b + 1 }", "model { a[i] <- exp(b + 1) }"),
        ("model { logit(a) <- b }", "model { a <- ilogit(b) }"),
        ("model { probit(a) = b }", "model { a <- phi(b) }"),
        ("model { cloglog(a) <- b }", "model { a <- icloglog(b) }"),
        ("model { a ~ dexp(1)I(c,) }", "model { a ~ dexp(1)\n C(c, ) }"),
    ],
)
def test_spellings_of_one_program(text, plain):
    assert program(text) == program(plain)


def test_bounds():
    model = program("model { a ~ dnorm(0, 1) T(, 2) b ~ dflat() I(1,) T <- 3 }").model
    assert (model[0].bounds.lower, model[0].bounds.upper.value) == (None, 2)
    assert [model[0].bounds.censors, model[1].bounds.censors] == [False, True]
    assert model[1].distribution.arguments == ()
    assert model[2].target.name == "T"


def test_keywords_are_names_inside_a_block():
    text = "var x[n]; model { for (i in 1:n) { data[i] <- model + for } for <- var }"
    assert variable_names(program(text)) == {"x", "n", "data", "model", "for", "var"}


def test_spans():
    relation = program("model {\n  y[i] ~ dnorm((a + b) * c, 1) T(0,)\n}").model[0]
    assert relation.span.text == "y[i] ~ dnorm((a + b) * c, 1) T(0,)"
    assert relation.distribution.arguments[0].span.text == "(a + b) * c"
    assert relation.span.line == 2


@pytest.mark.parametrize(
    ("body", "cause", "culprit"),
    [
        ("  for (i in 1:3) {\n    y[i] ~ dnorm(0, 1)", "for loop is never closed", "for"),
        ("x ~ dnorm(0, 1) + 2", "distribution cannot be part of an expression", "+"),
        ("if (x > 0) { y <- 1 }", "no if statement.*ifelse", "if"),
        ("x ~ dnorm(0, 1\ny <- 2", r"\( is never closed", "("),
        ("x ~ dnorm(mean = 0, 1)", "Arguments have no names", "="),
        ("x ~ dnorm(0,, 1)", "argument of dnorm is empty", "dnorm(0,, 1)"),
        ("x ~ 3", "Expected a distribution", "3"),
        ("x ~ dnorm(0, 1) T(0)", "lower and an upper bound", "T(0)"),
        ("x ~ dnorm(0, 1) T(0,) C(1,)", "one pair of bounds", "C"),
        ("y <- step(x<-2)", "leave a space", "<-"),
        ("y <- a < b < c", "cannot be chained", "<"),
        ("y <- dim(M)[1]", "Only a name takes subscripts", "["),
        ("y <- 2x", "product needs", "2x"),
        ("y <- 1L", "Write 1", "1L"),
        ("y <- a & b", "Write &&", "&"),
        ("y <- a %% b", "remainder", "%%"),
        ("y <- a \u2212 b", "typeset minus", "\u2212"),
        ("y <- 'a'", "no quoted text", "'"),
        ("/* y <- 1", "comment is never closed", "/*"),
        ("sqrt(y) <- 1", "links log, logit", "sqrt(y)"),
        ("log(y) ~ dnorm(0, 1)", "link goes with <-", "~"),
        ("D(C[1], t) <- -C[1]", "Differential equations", "D(C[1], t)"),
        ("for (i in 1:3) y[i] <- 1", "braces are compulsory", "y"),
        ("for (i = 1:3) { }", "for \\(i in 1:n\\)", "="),
        ("y <- 1 }", "} too many", "}"),
    ],
)
def test_errors_name_the_cause_and_the_place(body, cause, culprit):
    with pytest.raises(ModelError, match=cause) as caught:
        readings(Source(f"model {{\n{body}\n}}\n"), None)
    assert caught.value.spans[0].text == culprit


@pytest.mark.parametrize("text", ["", "# nothing", "x ~ dnorm(0, 1)", "data { }"])
def test_a_model_block_is_needed(text):
    with pytest.raises(ModelError, match=r"model \{ ... \}"):
        program(text)


@pytest.mark.parametrize(
    "body",
    [
        "y <- " + "(" * 10_000 + "1" + ")" * 10_000,
        "y <- " + "f(" * 10_000,
        "y <- " + "x[" * 10_000,
        "y <- " + "-" * 10_000 + "1",
        "y <- " + "2^" * 10_000 + "1",
        "y <- " + "A %*% " * 10_000 + "A",
        "for (i in 1:2) {" * 10_000,
    ],
    ids=lambda body: body[:10],
)
def test_deep_nesting_is_refused(body):
    assert sys.getrecursionlimit() <= 10_000
    with pytest.raises(ModelError, match="nested more than 150"):
        program(f"model {{ {body} }}")


def test_too_many_subscripts_are_refused():
    with pytest.raises(ModelError, match="at most 32 subscripts"):
        program(f"model {{ x[{'1,' * 69}1] <- 0 }}")


def test_long_text_is_refused():
    with pytest.raises(ModelError, match="limit"):
        program(" " * (MAX_CHARACTERS + 1))


@pytest.mark.parametrize("operators", ["+", "+-", "*/"])
def test_long_chains_are_regrouped_to_the_same_value(operators):
    rng = random.Random(1)
    text, expected = "1", 1.0
    for _ in range(2000):
        operator, term = rng.choice(operators), rng.uniform(0.9, 1.1)
        text += f" {operator} {term!r}"
        expected = value(Call(None, operator, (Number(None, expected), Number(None, term))))
    parsed = program(f"model {{ y <- {text} }}")
    assert max(depth for _, _, depth in walk(parsed)) < 20
    assert value(parsed.model[0].value) == pytest.approx(expected, rel=1e-11)


def test_damaged_text_parses_or_is_refused():
    rng = random.Random(2)
    tokens = [
        "var",
        "x",
        "[",
        "2",
        "]",
        ";",
        "data",
        "{",
        "n",
        "<-",
        "2",
        "}",
        "model",
        "{",
        "for",
        "(",
        "i",
        "in",
        "1",
        ":",
        "n",
        "-",
        "1",
        ")",
        "{",
        "logit",
        "(",
        "p",
        "[",
        "i",
        ",",
        "]",
        ")",
        "<-",
        "-",
        "a",
        "^",
        "2",
        "+",
        "f",
        "(",
        "b",
        ",",
        "1.5",
        ")",
        "y",
        "~",
        "dhyper",
        "(",
        "a",
        ",",
        "b",
        ",",
        "c",
        ",",
        "d",
        ")",
        "T",
        "(",
        "0",
        ",",
        ")",
        "}",
        "}",
    ]
    refused = 0
    for _ in range(2000):
        damaged = tokens.copy()
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(damaged))] = rng.choice([*tokens, "", "@", "é"])
        try:
            assert readings(Source(" ".join(damaged[: rng.choice([99, 99, 30])])), None)
        except ModelError:
            refused += 1
    assert 1000 < refused < 2000
