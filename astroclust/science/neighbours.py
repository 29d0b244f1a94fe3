"""Candidates whose members are really those of another candidate."""

from itertools import pairwise

import numpy as np

#: A candidate can be borrowing only if most of its members are shared.
_LEAST_SHARED = 0.5
#: Candidates that all overlap make n² pairs, so only about this many are held at once.
_PAIRS_AT_ONCE = 1_000_000


def borrowed_from(
    candidate: np.ndarray, galaxy: np.ndarray, separation: np.ndarray, n_candidates: int
) -> np.ndarray:
    """For each candidate, the one that has the better claim to its members, or -1.

    The arguments have one value a membership; `galaxy` is any key of the galaxy. A candidate
    borrows when over half its members are also another's, and lie nearer to that one.
    """
    from scipy.sparse import csr_array

    owner = np.full(n_candidates, -1)
    keys, column = np.unique(galaxy, return_inverse=True)
    shape = (n_candidates, len(keys))
    member = csr_array((np.ones(len(column)), (candidate, column)), shape)
    squared = csr_array((separation**2, (candidate, column)), shape)
    size = np.bincount(candidate, minlength=n_candidates)
    claims, squares = member.T.tocsr(), squared.T.tocsr()
    most_pairs = np.minimum(member @ np.bincount(column, minlength=len(keys)), n_candidates)
    starts = np.unique(np.cumsum(most_pairs) // _PAIRS_AT_ONCE, return_index=True)[1]
    for start, stop in pairwise([*starts, n_candidates]):
        shared = (member[start:stop] @ claims).tocoo()
        rows = shared.row + start
        mostly = (rows != shared.col) & (shared.data > _LEAST_SHARED * size[rows])
        a, b = rows[mostly], shared.col[mostly]
        if not len(a):
            continue
        spread = (squared[start:stop] @ claims - member[start:stop] @ squares).tocsr()
        spread.sort_indices()
        advantage = spread[a - start, b]
        order = np.argsort(advantage, kind="stable")
        order = order[(advantage[order] > 0) | ((advantage[order] == 0) & (a[order] > b[order]))]
        owner[a[order]] = b[order]
    return owner
