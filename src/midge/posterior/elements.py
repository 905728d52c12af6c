"""Nodes laid out as named columns, one for each element."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from midge.errors import SettingError, suggest
from midge.formats.names import element_names, split_element_name


@dataclass(frozen=True)
class Elements:
    names: list[str]
    #: (chain, draw, element)
    draws: np.ndarray

    @classmethod
    def of(cls, nodes: Mapping[str, np.ndarray]) -> "Elements":
        """Every element, but for the holes of arrays that the model defines only in part."""
        names: list[str] = []
        parts = []
        for name, node in nodes.items():
            labels = element_names(name, node.shape[2:])
            columns = node.reshape(*node.shape[:2], prod(node.shape[2:]), order="F")
            holes = np.isnan(columns[:, :1]).all(axis=(0, 1))
            holes[holes] = np.isnan(columns[:, :, holes]).all(axis=(0, 1))
            if holes.any() and not holes.all():
                labels = [label for label, hole in zip(labels, holes, strict=True) if not hole]
                columns = columns[:, :, ~holes]
            names += labels
            parts.append(columns)
        if len(parts) == 1:
            return cls(names, parts[0])
        return cls(names, np.concatenate(parts, axis=2) if parts else np.empty((0, 0, 0)))

    def places(self, wanted: str | Iterable[str] | None) -> list[int]:
        """The columns of some nodes or elements, or of all."""
        if wanted is None:
            return list(range(len(self.names)))
        known: dict[str, list[int]] = {}
        for place, element in enumerate(self.names):
            for name in {element, split_element_name(element)[0]}:
                known.setdefault(name, []).append(place)
        places = []
        for name in [wanted] if isinstance(wanted, str) else wanted:
            found = known.get(name) or known.get(str(name).replace(" ", ""))
            if not found:
                raise NotMonitored(f"{name} was not monitored.{suggest(str(name), known)}")
            places += found
        return places

    def pick(self, wanted: str | Iterable[str] | None) -> "Elements":
        return self.take(self.places(wanted))

    def take(self, places: list[int]) -> "Elements":
        return Elements([self.names[place] for place in places], self.draws[:, :, places])


class NotMonitored(SettingError, KeyError):
    """A posterior was asked for a name that it does not hold."""

    __str__ = SettingError.__str__
