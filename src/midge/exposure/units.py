"""Kinds of quantity, their standard units, and conversion to them through Pint."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from midge.errors import DataError

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GAS_CONSTANT = 8.314462618  # J/(mol K)
# Words joined by / or spaces, with one-digit powers. Pint would evaluate any arithmetic.
_WORD = r"[A-Za-zµμ°%_]+(?:(?:\^|\*\*)?-?[1-3])?"
_UNIT = re.compile(rf"(?:1|{_WORD})(?:(?:\s*[/*.·]\s*|\s+){_WORD}){{0,4}}")
_GAS = re.compile(r"\s+(?:of\s+)?(?:gas|vapou?r)\b")
_AIR_VOLUME = re.compile(r"\b(?:m|ft)(?:\^|\*\*)?[3³]|\b(?:cfm|cmh)\b", re.IGNORECASE)
_SUPERSCRIPTS = str.maketrans("⁻¹²³", "-123")
_FIELD_UNITS = {
    "cfm": "ft**3/min",
    "cmh": "m**3/h",
    "lpm": "L/min",
    "fpm": "ft/min",
    "ach": "1/h",
    "ppb": "1e-9",
    "ppmv": "1e-6",
    "ppbv": "1e-9",
}


@dataclass(frozen=True)
class Kind:
    """What a setting measures: the unit of a bare number, and the values that make sense."""

    name: str
    #: ``{c}`` stands for the scenario's unit of concentration.
    unit: str
    low: float = 0.0
    high: float = math.inf
    includes_low: bool = False

    def check(self, value: float) -> float:
        if not math.isfinite(value) or abs(value) > 1e30 or 0 < abs(value) < 1e-30:
            raise DataError(f"{value:g} is not a usable {self.name}.")
        if not self.low <= value <= self.high or (value == self.low and not self.includes_low):
            raise DataError(f"the {self.name} must be {self.range}, but it is {value:g}.")
        return value

    @property
    def range(self) -> str:
        if self.high < math.inf:
            return f"between {self.low:g} and {self.high:g} {self.unit}".rstrip()
        if self.low == 0:
            return "zero or positive" if self.includes_low else "positive"
        return f"at least {self.low:g}" if self.includes_low else f"above {self.low:g}"


TIME = Kind("time", "min", -math.inf)
DURATION = Kind("duration", "min")
LENGTH = Kind("length", "m")
AREA = Kind("area", "m2")
VOLUME = Kind("volume", "m3")
FLOW = Kind("air flow", "m3/min")
EXTRA_FLOW = Kind("air flow", "m3/min", includes_low=True)
SPEED = Kind("air speed", "m/min")
AIR_CHANGES = Kind("air change rate", "1/h")
RATE = Kind("rate", "1/min")
LOSS = Kind("loss rate", "1/min", includes_low=True)
DIFFUSIVITY = Kind("eddy diffusivity", "m2/min")
FRACTION = Kind("fraction", "", high=1.0, includes_low=True)
FACTOR = Kind("factor", "")
VARIANCE = Kind("variance", "")
CORRELATION = Kind("correlation", "", -1.0, 1.0)
GSD = Kind("geometric standard deviation", "", low=1.0)
CONCENTRATION = Kind("concentration", "{c}", includes_low=True)
LEVEL = Kind("concentration", "{c}")
OFFSET = Kind("concentration", "{c}", -math.inf)
AMOUNT = Kind("mass", "{c} m3")
EMISSION = Kind("emission rate", "{c} m3/min")
MOLAR_MASS = Kind("molar mass", "g/mol")
# Those of a workplace, so that a bare number in kelvin, hPa, mmHg or atmospheres is refused.
TEMPERATURE = Kind("temperature", "degC", -90.0, 150.0)
PRESSURE = Kind("pressure", "kPa", 40.0, 600.0)


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    for name, meaning in _FIELD_UNITS.items():
        registry.define(f"{name} = {meaning}")
    return registry


def _parse(unit: str) -> Any:
    """The Pint unit for a unit as people write it (``mg/m3``, ``mg m-3``, ``CFM``), or None."""
    text = re.sub(r"\s*\bper\s+", "/", unit.strip().translate(_SUPERSCRIPTS))
    text = re.sub(r"^#?/", "1/", text)
    if not text:
        return _registry().dimensionless
    if not _UNIT.fullmatch(text):
        return None
    text = re.sub(r"(?<=[A-Za-z])(?:\^|\*\*)?(-?\d)", r"**\1", re.sub(r"[.·]", "*", text))
    text = {"C": "degC", "F": "degF"}.get(text, text)
    # Nobody means megagrams or henries here, so "Mg/M3" and "H" are read in lower case first.
    for spelling in (
        (text.lower(), text) if re.search(r"\b(Mg|H|S|M)\b", text) else (text, text.lower())
    ):
        try:
            return _registry().parse_units(spelling)
        except (AttributeError, ValueError):
            continue
    return None


def measures(unit: str, *examples: str) -> bool:
    """Whether ``unit`` is a known unit with the dimensions of one of ``examples``."""
    if unit in examples:
        return True
    parsed = _parse(unit) if unit.strip() else None
    return parsed is not None and any(
        parsed.dimensionality == _parse(example).dimensionality for example in examples
    )


def is_concentration(unit: str) -> bool:
    return measures(unit, "mg/m3", "ppm", "1/cm3")


def _of_gas(unit: str) -> str:
    """A source's unit without "of gas". A liquid read as gas is some 200 times too little."""
    plain = _GAS.sub("", unit)
    if plain == unit and not _AIR_VOLUME.search(unit) and measures(unit, "m3", "m3/min"):
        raise DataError(
            f"{unit} could be of liquid or of gas. For a liquid, multiply by its density and give "
            f'a mass, such as g. For a pure gas or vapour, write "{unit} of gas".'
        )
    return plain


def split(text: str) -> tuple[float, str] | None:
    """The number and the unit of ``"74 ft3"``, or None when the text is not of that form."""
    match = re.fullmatch(rf"\s*({NUMBER})\s*([^\d\s(,:+.-].*?|1/.+?)?\s*", text)
    return (float(match[1]), match[2] or "") if match else None


@dataclass(frozen=True)
class Substance:
    """What is in the air, and the unit in which the scenario counts it.

    Parameters
    ----------
    unit
        The unit of concentrations. Masses are in that unit times m3: mg for mg/m3, mL for ppm.
    molar_mass, temperature, pressure
        In g/mol, degrees Celsius and kPa. They link ppm to mg/m3.
    """

    name: str = ""
    unit: str = "mg/m3"
    molar_mass: float | None = None
    temperature: float = 25.0
    pressure: float = 101.325
    aerosol: bool = False

    def label(self, kind: Kind) -> str:
        """The unit in which values of this kind are reported."""
        label = kind.unit.format(c=self.unit)
        return label.replace("/m3 m3", "").replace("ppm m3", "mL").replace("ppb m3", "uL")

    def convert(self, value: float, unit: str, kind: Kind) -> float:
        """``value`` in ``unit``, expressed in the standard unit of ``kind``."""
        target = kind.unit.format(c=self.unit)
        if unit in ("", target):
            return value
        if kind in (AMOUNT, EMISSION):
            unit = _of_gas(unit)
        given, wanted = _parse(unit), _parse(target)
        if given is None:
            raise DataError(f"{unit!r} is not a known unit.")
        quantity = _registry().Quantity(value, given)
        if given.dimensionality == wanted.dimensionality:
            return float(quantity.to(wanted).magnitude)
        density = _parse("mg/m3")
        for power in (1, -1):
            if "{c}" in kind.unit and (given * density**power).is_compatible_with(wanted):
                gas = self._density(unit, self.label(kind)) * density
                return float((quantity * gas**power).to(wanted).magnitude)
        example = f"such as {self.label(kind)}" if target else "which has none"
        raise DataError(f"{unit!r} is not a unit of {kind.name}, {example}.")

    def _density(self, unit: str, target: str) -> float:
        """Of the pure vapour, in mg/m3."""
        if self.aerosol:
            raise DataError(f"an aerosol cannot be converted from {unit} to {target}.")
        if self.molar_mass is None:
            raise DataError(
                f"converting {unit} to {target} needs the molar mass. Set molar_mass under "
                '[substance], or work in one unit throughout, for example unit = "ppm" there.'
            )
        moles = 1000 * self.pressure / (_GAS_CONSTANT * (self.temperature + 273.15))
        return 1000 * self.molar_mass * moles

    def number(self, value: object, kind: Kind) -> float:
        """A bare number, or text with a unit, as a checked value in the standard unit."""
        if isinstance(value, str) and (parts := split(value)):
            return kind.check(self.convert(*parts, kind))
        if isinstance(value, bool | str) or not hasattr(value, "__float__"):
            example = f'2.5 or "2.5 {self.label(kind)}"' if kind.unit else "0.5"
            raise DataError(f"expected a number such as {example}, but found {value!r}.")
        try:
            return kind.check(float(value))
        except (OverflowError, TypeError):
            raise DataError(f"expected one {kind.name} of ordinary size.") from None
