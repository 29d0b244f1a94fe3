"""Each place's ln odds against redshift: coarsely everywhere, and at every step where it counts."""

import numpy as np

from .finder import Finder
from .neighbours import ScanPositions

# Both are our own choices.
# Every step is scanned beside a node with these ln odds, and beside each place's best node.
_FINE_LOG_ODDS = 1.5
# The low parts of a curve are cubics through this many nodes.
_STENCIL = 4


def scan_curves(finder: Finder, places: ScanPositions, wanted: np.ndarray) -> np.ndarray:
    """ln odds at the wanted steps, which run from the first step on; elsewhere -inf."""
    steps = np.arange(len(finder.z))
    nodes = np.flatnonzero(finder.tables.is_node)
    if len(nodes) < 2 * _STENCIL:
        return finder.scan(places, wanted)[0]
    below = np.minimum(np.searchsorted(nodes, steps, side="right") - 1, len(nodes) - 2)
    stencil = np.clip(below - 1, 0, len(nodes) - _STENCIL)[:, None] + np.arange(_STENCIL)
    last = np.append(-1, stencil[:, -1])[wanted.sum(axis=1)]
    coarse = np.zeros_like(wanted)
    coarse[:, nodes] = np.arange(len(nodes)) <= last[:, None]
    at_nodes = np.where(coarse[:, nodes], finder.scan(places, coarse)[0][:, nodes], 0)
    curves = _interpolated(at_nodes, nodes, stencil)
    seen = np.where(wanted[:, nodes], at_nodes, -np.inf)
    high = seen >= np.minimum(seen.max(axis=1, keepdims=True), _FINE_LOG_ODDS)
    fine = wanted & ~coarse & (high[:, below] | high[:, below + 1])
    curves[fine] = finder.scan(places, fine)[0][fine]
    return np.where(wanted, curves, -np.inf)


def _interpolated(at_nodes: np.ndarray, nodes: np.ndarray, stencil: np.ndarray) -> np.ndarray:
    """Lagrange's formula, term by term, so that a row's rounding does not depend on the others."""
    steps, x = np.arange(len(stencil)), nodes[stencil]
    curves = np.zeros((len(at_nodes), len(steps)), at_nodes.dtype)
    for k in range(_STENCIL):
        others = np.delete(x, k, axis=1)
        weight = np.prod((steps[:, None] - others) / (x[:, [k]] - others), axis=1)
        curves += weight.astype(curves.dtype) * at_nodes[:, stencil[:, k]]
    return curves
