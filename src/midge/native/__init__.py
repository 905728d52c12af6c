"""Symbolic scalars, and the builder that turns them into machine code through LLVM."""

# Expr's operators look their primitives up by name, so these must always be declared.
from midge.native import arithmetic, maths

__all__ = ["arithmetic", "maths"]
