"""``midge exposure``: its table of subcommands."""

from cyclopts import App

#: As in ``midge.cli``: the name, the function, and its line in the help.
COMMANDS = [
    ("init", "midge.cli.exposure_scenario:init", "Write a commented scenario to start from."),
    ("read", "midge.cli.exposure_read:read", "Show how a measurement file is understood."),
    ("fit", "midge.cli.exposure_scenario:fit", "Fit a room model to measurements."),
    ("predict", "midge.cli.exposure_scenario:predict", "Predict exposure, and compare controls."),
    ("simulate", "midge.cli.exposure_scenario:simulate", "Simulate a log from a scenario."),
    ("samples", "midge.cli.exposure_samples:samples", "Judge personal samples against a limit."),
]

app = App(name="exposure", help="Assess exposure, from an instrument's file to a decision.")
for place, (name, target, summary) in enumerate(COMMANDS):
    app.command(target, name=name, help=summary, sort_key=place)
