"""Candidates whose members are really those of another candidate."""

import numpy as np

from astroclust.compiled import kernel

#: A candidate can be borrowing only if most of its members are shared.
_LEAST_SHARED = 0.5


def borrowed_from(
    candidate: np.ndarray, galaxy: np.ndarray, separation: np.ndarray, n_candidates: int
) -> np.ndarray:
    """For each candidate, the one that has the better claim to its members, or -1.

    The arguments have one value a membership; `galaxy` is any key of the galaxy. A candidate
    borrows when over half its members are also another's, and lie nearer to that one.
    """
    order = np.lexsort((candidate, galaxy))
    candidate, galaxy = candidate[order], galaxy[order]
    first, last = np.searchsorted(galaxy, galaxy), np.searchsorted(galaxy, galaxy, "right")
    own = np.argsort(candidate, kind="stable")
    starts = np.searchsorted(candidate[own], np.arange(n_candidates + 1))
    owner = np.full(n_candidates, -1)
    room = np.zeros(n_candidates, int), np.zeros(n_candidates), np.zeros(n_candidates, int)
    _find_owners(candidate, separation[order] ** 2, first, last, own, starts, owner, *room)
    return owner


@kernel
def _find_owners(
    candidate: np.ndarray,
    square: np.ndarray,
    first_rival: np.ndarray,
    last_rival: np.ndarray,
    own: np.ndarray,
    starts: np.ndarray,
    owner: np.ndarray,
    shared: np.ndarray,
    advantage: np.ndarray,
    met: np.ndarray,
) -> None:
    """Memberships are sorted by galaxy. `own[starts[a] : starts[a + 1]]` are those of `a`."""
    for a in range(len(owner)):
        n_met, best = 0, -1.0
        for row in own[starts[a] : starts[a + 1]]:
            for rival in range(first_rival[row], last_rival[row]):
                b = candidate[rival]
                if not shared[b]:
                    met[n_met] = b
                    n_met += 1
                shared[b] += 1
                advantage[b] += square[row] - square[rival]
        for b in met[:n_met]:
            # Of two at one place, the earlier keeps its members.
            is_nearer = advantage[b] > 0 or (advantage[b] == 0 and b < a)
            is_shared = shared[b] > _LEAST_SHARED * (starts[a + 1] - starts[a])
            if b != a and is_nearer and is_shared and advantage[b] > best:
                owner[a], best = b, advantage[b]
            shared[b], advantage[b] = 0, 0.0
