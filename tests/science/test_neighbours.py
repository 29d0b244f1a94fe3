"""Which candidate has the better claim to shared members."""

import numpy as np

from astroclust.science.neighbours import borrowed_from


def test_overlapping_candidates_yield_to_the_nearest():
    candidate, galaxy = np.repeat([0, 1, 2, 4], 2), np.array([0, 1, 0, 1, 0, 1, 2, 3])
    separation = np.repeat([3.0, 1, 2, 1], 2)
    assert borrowed_from(candidate, galaxy, separation, 5).tolist() == [1, -1, 1, -1, -1]


def test_of_candidates_at_one_place_the_first_keeps_the_members():
    candidate, galaxy = np.repeat([2, 0, 1], 2), np.tile([7, 9], 3)
    assert borrowed_from(candidate, galaxy, np.ones(6), 3).tolist() == [-1, 0, 0]


def test_half_of_the_members_are_not_enough():
    candidate, galaxy = np.array([0, 0, 1]), np.array([5, 6, 5])
    assert borrowed_from(candidate, galaxy, np.array([2.0, 2, 1]), 2).tolist() == [-1, -1]
