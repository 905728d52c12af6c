"""BUGS names of array elements, such as ``beta[2,1]``."""

import re
from collections.abc import Sequence
from itertools import product
from math import prod

_ELEMENT = re.compile(r"(.+?)\s*\[\s*([0-9]{1,9}(?:\s*,\s*[0-9]{1,9})*)\s*\]")


def element_names(name: str, shape: Sequence[int]) -> list[str]:
    """The names in column-major order, that of ``array.ravel(order="F")``.

    An array of one element goes by its bare name, as in JAGS.
    """
    if prod(shape) == 1:
        return [name]
    axes = [[str(index + 1) for index in range(size)] for size in reversed(shape)]
    return [f"{name}[{','.join(reversed(indices))}]" for indices in product(*axes)]


def split_element_name(element: str) -> tuple[str, tuple[int, ...]]:
    """``"beta[2,1]"`` as ``("beta", (2, 1))``; any other text as ``(text, ())``."""
    match = _ELEMENT.fullmatch(element) if element.endswith("]") else None
    if match is None:
        return element, ()
    return match[1], tuple(int(index) for index in match[2].split(","))
