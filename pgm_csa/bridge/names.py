"""The user's names for variables and states, and the numbers that solvers know them by."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class States(NamedTuple):
    """A variable's states in the three forms that a DiscreteFactor keeps. Factors share them."""

    names: list[Hashable]
    name_to_no: dict[Hashable, int]
    no_to_name: dict[int, Hashable]

    @classmethod
    def of(cls, names: Iterable[Hashable]) -> "States":
        by_number = dict(enumerate(names))
        return cls([*by_number.values()], {name: no for no, name in by_number.items()}, by_number)


@dataclass(frozen=True)
class Names:
    """The user's names for variables 0..n-1 and for their states."""

    variables: list[Hashable]
    states: list[list[Hashable]]

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        return {variable: number for number, variable in enumerate(self.variables)}

    def number(self, variable: Hashable) -> int:
        try:
            return self.numbers[variable]
        except (KeyError, TypeError):
            raise ValueError(f"variable {variable!r} is not in the model") from None

    def state(self, number: int, state: Hashable) -> int:
        try:
            return self.states[number].index(state)
        except (ValueError, TypeError):
            raise ValueError(
                f"{state!r} is not a state of {self.variables[number]!r}, "
                f"whose states are {abridged(self.states[number])}"
            ) from None

    def evidence(self, evidence: Mapping[Hashable, Hashable] | None) -> np.ndarray:
        """(1, variables): the observed states, and -1 elsewhere."""
        row = np.full((1, len(self.variables)), -1)
        if evidence is not None:
            if not hasattr(evidence, "items"):
                raise ValueError(f"evidence must map variables to states, not be {evidence!r}")
            for variable, state in evidence.items():
                number = self.number(variable)
                row[0, number] = self.state(number, state)
        return row


def abridged(states: list[Hashable]) -> str:
    return str(states) if len(states) <= 30 else f"{str(states[:30])[:-1]}, ...]"
