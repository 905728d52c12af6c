"""BUGS text to syntax trees, in the JAGS and WinBUGS dialects."""

from midge.language.dialects import ambiguity, readings

__all__ = ["ambiguity", "readings"]
