"""The Dirichlet priors, in the form that a draw needs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Priors:
    alpha: np.ndarray  # float64, one for each topic
    beta: float

    @cached_property
    def alpha_sum(self) -> float:
        return math.fsum(self.alpha)

    @cached_property
    def alias(self) -> np.ndarray:
        """Walker's table: column k keeps k for a 32-bit number up to `[k, 0]`, else gives `[k, 1]`."""
        mass = (self.alpha * (len(self.alpha) / self.alpha_sum)).tolist()
        table = [(2**32 - 1, k) for k in range(len(mass))]
        light = [k for k, m in enumerate(mass) if m < 1]
        heavy = [k for k, m in enumerate(mass) if m >= 1]
        while light and heavy:
            short, donor = light.pop(), heavy[-1]
            table[short] = int(mass[short] * 2**32), donor
            mass[donor] -= 1 - mass[short]
            if mass[donor] < 1:
                light.append(heavy.pop())
        return np.array(table, np.uint32)
