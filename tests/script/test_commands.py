"""Reading a script, before anything is run."""

import pytest

from midge.errors import SettingError
from midge.script import read_script


@pytest.fixture
def parse(tmp_path):
    def commands(text):
        (tmp_path / "a.cmd").write_text(text)
        return [(c.verb, c.argument, c.options) for c in read_script(tmp_path / "a.cmd")]

    return commands


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model in line.bug", ("model in", "line.bug", {})),
        ('data  in "my #1; data.R" # note', ("data in", "my #1; data.R", {})),
        ("/* two\nlines */ compile,nchains( 2 );", ("compile", "", {"nchains": "2"})),
        ("inits in 'a.R', chain(2)", ("parameters in", "a.R", {"chain": "2"})),
        ("update 1e3, by(10)", ("update", "1e3", {"by": "10"})),
        ("monitor set B[1, 1:2], thin(5)", ("monitor", "B[1, 1:2]", {"thin": "5"})),
        ("monitor settled", ("monitor", "settled", {})),
        ("monitor clear.sky", ("monitor", "clear.sky", {})),
        ('coda *, stem("out/run 1")', ("coda", "*", {"stem": "out/run 1"})),
        ("exit\nanything at all", ("exit", "", {})),
    ],
)
def test_commands(parse, text, expected):
    assert parse(text) == [expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("initialize\nupdat 10", "(?s)Did you mean update.*line 2"),
        ("update", "Write this as `update N"),
        ("update -5", "Write this as `update N"),
        ("update 1.5", "Write this as `update N"),
        ("update 1,000", "000 is not understood"),
        ("compile, nchains(0)", "at least 1"),
        ("monitor x, thinn(2)", "thinn.2. is not understood"),
        ("data in my data.R", "Put quotes"),
        ("model {\n x ~ dnorm(0, 1)\n}", "a model, not a script"),
        ("/* open", "never closed"),
        ("monitor " + "x" * 6000, "at most 5,000"),
        ("pwd\n" * 600_000, "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_the_cause(parse, text, cause):
    with pytest.raises(SettingError, match=cause):
        parse(text)
