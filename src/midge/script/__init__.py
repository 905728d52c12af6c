"""Runs JAGS command scripts."""

from midge.script.commands import Command, read_script
from midge.script.interpreter import Interpreter, run_script

__all__ = ["Command", "Interpreter", "read_script", "run_script"]
