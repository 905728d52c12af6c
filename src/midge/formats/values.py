"""Turns one Python, pandas or R value into an array of floats."""

import re
import sys
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from midge.errors import DataError

#: Numbers in quotes, which is how R's JSON writers spell those that JSON lacks.
_NUMERIC_TEXT = re.compile(
    r"NA|NaN|[-+]?(?:Inf|(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)"
)
CODE_CATEGORIES = (
    "Code categories as the numbers 1, 2, ..., or as an R factor or a pandas Categorical."
)


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def as_array(name: str, value: Any) -> np.ndarray:
    """A new float64 array: NaN where missing, 0 and 1 for truth, codes from 1 for categories."""
    if is_frame(value):
        return np.column_stack([as_array(name, column) for _, column in frame_columns(value)])
    if str(getattr(value, "dtype", "")) == "category":
        codes = np.asarray(getattr(value, "cat", value).codes)
        return np.where(codes < 0, np.nan, codes + 1.0)
    if np.ma.isMaskedArray(value):
        array = np.full(value.shape, np.nan)
        present = ~np.ma.getmaskarray(value)
        array[present] = as_array(name, np.asarray(value.data)[present])
        return array
    if isinstance(value, list | tuple) and _has_masks(value):
        value = [as_array(name, item) for item in value]
    if hasattr(value, "toarray"):
        value = value.toarray()
    try:
        array = np.asarray(value)
    except ValueError:
        raise _ragged(name) from None
    if array.dtype.kind in "biuf":
        return np.array(array, dtype=float, order="C")
    if array.dtype.kind not in "OUST":
        raise DataError(f"{name} holds values of type {array.dtype}. Convert them to real numbers.")
    # NumPy would have turned the numbers beside a text into text.
    items = np.asarray(value, dtype=object)
    return np.array([_as_float(name, item) for item in items.ravel()]).reshape(items.shape)


def same_values(one: Any, other: Any) -> bool:
    """Whether both are arrays with equal elements; a scalar is a vector of one."""
    return (
        isinstance(one, np.ndarray)
        and isinstance(other, np.ndarray)
        and np.array_equal(np.atleast_1d(one), np.atleast_1d(other), equal_nan=True)
    )


def frame_columns(frame: Any) -> list[tuple[Any, Any]]:
    if hasattr(frame, "items"):
        return list(frame.items())
    return [(name, frame[name]) for name in frame.columns]


def _has_masks(items: list | tuple, depth: int = 0) -> bool:
    """``np.asarray`` drops the masks of the arrays in a list."""
    return depth < 32 and any(
        isinstance(item, np.ma.MaskedArray)
        or (isinstance(item, list | tuple) and _has_masks(item, depth + 1))
        for item in items
    )


def _as_float(name: str, item: Any) -> float:
    pandas = sys.modules.get("pandas")
    if item is None or (pandas and item is pandas.NA):
        return np.nan
    if isinstance(item, Real | Decimal | np.bool_):
        try:
            return float(item)
        except OverflowError:
            raise DataError(f"{name} holds a number too large for double precision.") from None
    if isinstance(item, str | bytes):
        if isinstance(item, str) and _NUMERIC_TEXT.fullmatch(item):
            return float(item.replace("NA", "nan"))
        raise DataError(
            f"{name} holds the text {str(item)[:40]!r}, not a number. {CODE_CATEGORIES}"
        )
    if isinstance(item, list | tuple | np.ndarray):
        raise _ragged(name)
    if isinstance(item, Mapping):
        raise DataError(f"{name} is a collection of named values. Give each as a variable itself.")
    raise DataError(f"{name} holds a {type(item).__name__}, not a number or an array of numbers.")


def _ragged(name: str) -> DataError:
    return DataError(
        f"The rows of {name} differ in length. Pad the short ones with missing values, "
        "or give one long vector and the position at which each row starts."
    )
