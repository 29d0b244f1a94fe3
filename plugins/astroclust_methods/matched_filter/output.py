"""Turning peaks into the columns of `Detections`."""

import numpy as np

from astroclust import Tile
from astroclust.method import MEMBER_PROBABILITY, STORED_PROBABILITY, Columns
from astroclust.sky import geometry

from .finder import CLUSTER_LOG_ODDS, Peaks
from .galaxies import Galaxies
from .peaks import MOST_PEAKS, RIVAL_ODDS

# Curves are stored at this spacing in redshift, as in redMaPPer (Rykoff et al. 2014).
_CURVE_STEP = 0.005
PEAK_VALUES = (
    "score",
    "z_phot",
    "z_phot_err",
    "richness",
    "richness_err",
    "center_ra",
    "center_dec",
)


def as_tables(
    tile: Tile, galaxies: Galaxies, found: list[tuple[int, np.ndarray, Peaks]]
) -> tuple[Columns, Columns]:
    """The peaks and their members, by position. Each entry is a rank, positions and peaks."""

    def joined(tables: list[Columns]) -> Columns:
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        columns["position"] = np.concatenate(
            [rows[t["place"]] for (_, rows, _), t in zip(found, tables, strict=True)]
        )
        columns["peak"] = np.repeat(
            [rank for rank, _, _ in found], [len(t["place"]) for t in tables]
        )
        return columns

    peaks, members = (
        joined([p.values for _, _, p in found]),
        joined([p.members for _, _, p in found]),
    )
    # Peaks were found in the order of their odds, and are ranked by their scores.
    order = np.lexsort((peaks["peak"], -peaks["score"], peaks["position"]))
    peaks = {name: values[order] for name, values in peaks.items()}
    rank = np.zeros((peaks["position"].max(initial=0) + 1, MOST_PEAKS + 1), int)
    ranks = 1 + np.arange(len(order)) - np.searchsorted(peaks["position"], peaks["position"])
    rank[peaks["position"], peaks["peak"]] = ranks
    peaks["peak"] = ranks
    members["peak"] = rank[members["position"], members["peak"]]
    order = np.lexsort((members["peak"], members["position"]))
    members = {name: values[order] for name, values in members.items()}
    ra, dec = geometry.from_plane(peaks["east"], peaks["north"], tile.ra, tile.dec)
    seen = peaks["central"] >= 0
    for place, name in ((ra, "ra"), (dec, "dec")):
        place[seen] = tile.columns[name][galaxies.row[peaks["central"][seen]]]
        # Members are counted round the place, but only a central galaxy makes it a centre.
        peaks[name], peaks[f"center_{name}"] = place, np.where(seen, place, np.nan)
    kept = members["inside"] & (members["probability"] >= STORED_PROBABILITY)
    chance = members["center_probability"][kept]
    return peaks, {
        **{name: members[name][kept] for name in ("position", "peak", "probability")},
        "row": galaxies.row[members["galaxy"][kept]],
        "is_member": members["probability"][kept] >= MEMBER_PROBABILITY,
        "center_probability": np.where(chance > 0, chance, np.nan),
    }


def first_peaks(peaks: Columns, n_positions: int) -> Columns:
    """The values of each position's best peak, and whether another peak makes it ambiguous."""
    first = peaks["peak"] == 1
    values = {name: np.full(n_positions, np.nan) for name in (*PEAK_VALUES, "masked_fraction")}
    for name, column in values.items():
        column[peaks["position"][first]] = peaks[name][first]
    behind = values["score"][peaks["position"]] - peaks["score"]
    is_cluster = (peaks["log_odds"] > CLUSTER_LOG_ODDS) & (peaks["score"] > 0)
    doubted = peaks["position"][~first & (is_cluster | (behind < -np.log(RIVAL_ODDS)))]
    values["ambiguous"] = np.where(np.isnan(values["score"]), np.nan, 0)
    values["ambiguous"][doubted] = 1
    return values


def evenly_spaced(z: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curves of shape (places, len(z)), interpolated onto even steps in redshift."""
    even = z[0] + _CURVE_STEP * np.arange(int((z[-1] - z[0]) / _CURVE_STEP + 1e-6) + 1)
    below = np.searchsorted(z[1:-1], even)
    share = ((even - z[below]) / (z[below + 1] - z[below])).astype(curves.dtype)
    return even, curves[:, below] * (1 - share) + curves[:, below + 1] * share
