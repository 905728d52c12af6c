"""The scripts of the classic BUGS suite, as problems. What a script monitors is scored."""

from pathlib import Path

from suite import Problem

from midge import Model
from midge.formats import read_data, read_inits
from midge.script import read_script


def classic_scripts(folder: Path) -> dict[str, Path]:
    return {f"{path.parent.name}/{path.stem}": path for path in sorted(folder.rglob("test*.cmd"))}


def classic_problem(script: Path) -> Problem:
    commands = read_script(script)

    def arguments(verb: str) -> list[str]:
        return [command.argument for command in commands if command.verb == verb]

    def files(verb: str) -> list[Path]:
        return [script.with_name(name) for name in arguments(verb)]

    scored = [name.replace(" ", "") for name in arguments("monitor") if name != "deviance"]
    text, data = files("model in")[0], dict(read_data(files("data in")))
    # One script gives a starting value to a computed node, which JAGS and Midge both refuse.
    unknowns = Model(text, data, dialect="jags").unknowns
    inits = [
        {name: start[name] for name in unknowns if name in start}
        for path in files("parameters in")
        for start in read_inits(path)
    ]
    return Problem(text, data, scored, inits)
