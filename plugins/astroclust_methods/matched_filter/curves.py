"""Each place's ln odds against redshift: coarsely everywhere, and at every step where it counts."""

import numpy as np

from .finder import Finder
from .scan import ScanPositions
from .tables import Z_STEP

# Both are our own choices.
# The coarse scan's spacing, times 1 + z. It is about the redshift error of one red galaxy, so only
# a peak of several galaxies is narrower, and that shows at the nodes beside it.
_COARSE_Z = 0.012
# Every step is scanned beside a node with these ln odds, and beside each place's best node.
_FINE_LOG_ODDS = 1.5
# The low parts of a curve are cubics through this many nodes.
_STENCIL = 4


def scan_curves(finder: Finder, places: ScanPositions, wanted: np.ndarray) -> np.ndarray:
    """ln odds at the wanted steps, which run from the first step on; elsewhere -inf."""
    nodes, steps = _nodes(finder.z), np.arange(len(finder.z))
    if len(nodes) < 2 * _STENCIL:
        return finder.scan(places, wanted)[0]
    below = np.minimum(np.searchsorted(nodes, steps, side="right") - 1, len(nodes) - 2)
    stencil = np.clip(below - 1, 0, len(nodes) - _STENCIL)[:, None] + np.arange(_STENCIL)
    last = np.where(wanted, stencil[:, -1], -1).max(axis=1)
    coarse = np.zeros_like(wanted)
    coarse[:, nodes] = np.arange(len(nodes)) <= last[:, None]
    at_nodes = np.where(coarse[:, nodes], finder.scan(places, coarse)[0][:, nodes], 0)
    curves = _interpolated(at_nodes, nodes, stencil)
    seen = np.where(wanted[:, nodes], at_nodes, -np.inf)
    high = seen >= np.minimum(seen.max(axis=1, keepdims=True), _FINE_LOG_ODDS)
    fine = wanted & ~coarse & (high[:, below] | high[:, below + 1])
    curves[fine] = finder.scan(places, fine)[0][fine]
    return np.where(wanted, curves, -np.inf)


def _nodes(z: np.ndarray) -> np.ndarray:
    """The steps of the coarse scan, with both ends."""
    nodes = [0]
    while nodes[-1] < len(z) - 1:
        nodes.append(min(nodes[-1] + round(_COARSE_Z * (1 + z[nodes[-1]]) / Z_STEP), len(z) - 1))
    return np.array(nodes)


def _interpolated(at_nodes: np.ndarray, nodes: np.ndarray, stencil: np.ndarray) -> np.ndarray:
    """Lagrange's formula, term by term, so that a row's rounding does not depend on the others."""
    steps, x = np.arange(len(stencil)), nodes[stencil]
    curves = np.zeros((len(at_nodes), len(steps)))
    for k in range(_STENCIL):
        others = np.delete(x, k, axis=1)
        weight = np.prod((steps[:, None] - others) / (x[:, [k]] - others), axis=1)
        curves += weight * at_nodes[:, stencil[:, k]]
    return curves
