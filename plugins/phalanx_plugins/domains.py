"""From counts on nodes to counts in topology domains."""

import numpy as np
from numpy.typing import ArrayLike

from phalanx.framework import Ints


def domain_totals(domains: Ints, counts: ArrayLike) -> Ints:
    """The sum of `counts` for each domain number. Nodes that lack the label (domain 0) count nowhere."""
    totals = np.bincount(domains, counts, minlength=1).astype(np.int64)
    totals[0] = 0
    return totals
