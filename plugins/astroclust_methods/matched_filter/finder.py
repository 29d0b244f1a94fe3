"""Scanning places of one tile, and describing the clusters at the peaks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from astroclust.colors import ColorModel, at_redshift
from astroclust.method import Columns

from . import richness, scan
from .galaxies import Galaxies
from .neighbours import Apertures, ScanPositions, empty_neighbours, faintest_by_distance, gather
from .odds import OddsPool
from .photometry import to_padded
from .profiles import SCAN_RADIUS
from .refining import refined_redshifts
from .scan import N_CENTERS, SLACK_SIGMAS, Scanned
from .tables import LOG_Z_STEP, Tables

# All of these are our own choices.
#: Redshifts within this times 1 + z of a peak belong to it.
PEAK_HALF_WIDTH = 0.05
_PEAK_STEPS = int(PEAK_HALF_WIDTH / LOG_Z_STEP)
#: A peak with these ln odds against the field is worth a closer look.
NOTABLE_LOG_ODDS = 3.0
#: A peak with these ln odds is surely a cluster.
CLUSTER_LOG_ODDS = 7.0
# Galaxies less likely than this to be red members add nothing to the redshift.
_SECURE_PROBABILITY = 0.2


@dataclass(frozen=True)
class Peaks:
    """One cluster for each of some places, and its galaxies."""

    #: `place`, `log_odds`, `z_phot`, `z_phot_err`, `richness`, `richness_err`, `masked_fraction`,
    #: `east`, `north` and `central` (a galaxy, or -1).
    values: Columns
    #: `place`, `galaxy`, `probability`, `red`, `center_probability` and `inside`.
    members: Columns


class Finder:
    """Holds what one thread has worked out about a tile's galaxies."""

    def __init__(
        self, galaxies: Galaxies, tables: Tables, model: ColorModel, field_error: float = 0.0
    ) -> None:
        #: The relative error that the fit of the field adds to a richness.
        self.field_error = field_error
        self.galaxies, self.tables, self.model = galaxies, tables, model
        self.z = tables.z.astype(float)
        self.pool = OddsPool(galaxies, tables)
        n = len(galaxies.row)
        #: The share of each galaxy that no cluster of a search has taken.
        self.free = np.ones(n)
        self._faintest_at = faintest_by_distance(tables)
        self._near, self._new = empty_neighbours(0, n), np.empty(n + 1, np.int64)
        self._work, self._scratch = scan.empty_work(n), richness.empty_scratch(n)
        self._present = scan.empty_present(len(self.z), 0)
        self._members = np.empty(len(self._near.galaxy), richness.MEMBER)

    def _batches(self, places: ScanPositions, apertures: Apertures) -> Iterator[tuple[int, int]]:
        """The begin and end of each batch of places, once its neighbours and odds are at hand."""
        self._near = self._near._replace(start=np.empty(len(places.east) + 1, np.int64))
        sky = self.galaxies.cells, self.tables.m_star, self.tables.scale, self._faintest_at
        begin = 0
        while begin < len(places.east):
            end, n_new = gather(
                *sky, places, apertures, begin, self.free, self.pool.seen, self._near, self._new
            )
            if not n_new or self.pool.add(self._new[:n_new]):
                yield begin, end
                begin = end

    def scan(self, places: ScanPositions, wanted: np.ndarray) -> Scanned:
        """ln odds at the wanted steps (else -inf), and the centrals at each place's best."""
        last = (len(self.z) - wanted[:, ::-1].argmax(axis=1)) * wanted.any(axis=1)
        return self._scan(places, wanted, wanted.argmax(axis=1), last, np.zeros_like(last))

    def scan_at(self, places: ScanPositions, z: np.ndarray) -> Scanned:
        """The same at only the step nearest to each z, so that the curves have one column."""
        steps = self.steps(z)
        return self._scan(places, np.ones((len(z), 1), bool), steps, steps + 1, steps)

    def _scan(
        self,
        places: ScanPositions,
        wanted: np.ndarray,
        first: np.ndarray,
        last: np.ndarray,
        origin: np.ndarray,
    ) -> Scanned:
        centers = np.full((len(wanted), N_CENTERS), -1)
        found = Scanned(np.full(wanted.shape, -np.inf, "f4"), centers, np.zeros(centers.shape))
        apertures = Apertures(first, last, SCAN_RADIUS, SLACK_SIGMAS * places.error_arcmin)
        sky = self.galaxies.cells, self.galaxies.covered, self.tables
        for begin, end in self._batches(places, apertures):
            most = np.diff(self._near.start[begin : end + 1]).max()
            if most >= self._present.entries.shape[1]:
                self._present = scan.empty_present(len(self.z), most + most // 2)
            state = self.pool.odds, self._near, self._present, self._work
            scan.scan(*sky, *state, places, wanted, origin, begin, end, found)
        return found

    def _count_members(
        self,
        places: ScanPositions,
        steps: np.ndarray,
        centers: np.ndarray,
        chances: np.ndarray,
        radius: float = richness.COUNTING_RADIUS,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Records of `richness.CLUSTER` and of `richness.MEMBER`, in the order of the places."""
        clusters, parts = np.empty(len(steps), richness.CLUSTER), [self._members[:0]]
        apertures = Apertures(steps, steps + 1, radius, np.zeros(len(steps)))
        for batch in self._batches(places, apertures):
            state = self.galaxies.unbroken, self.tables, self.pool.odds, self._near, self._scratch
            listed = richness.count_members(
                *state, places, steps, centers, chances, *batch, clusters, self._members
            )
            parts.append(self._members[:listed].copy())
        members = np.concatenate(parts)
        # Only the richest have outskirts beyond the radius that serves to count any cluster.
        rich = np.flatnonzero(clusters["outskirts"] > radius)
        if not len(rich):
            return clusters, members
        some = places.take(rich), steps[rich], centers[rich], chances[rich]
        _, wider = self._count_members(*some, richness.MEMBER_RADIUS)
        wider["place"] = rich[wider["place"]]
        members = np.concatenate([members[~np.isin(members["place"], rich)], wider])
        return clusters, members[np.argsort(members["place"], kind="stable")]

    def window(self, z: np.ndarray, widths: float = 1.0) -> np.ndarray:
        """The steps that belong to a peak at each redshift."""
        reach = widths * PEAK_HALF_WIDTH * (1 + z[:, None])
        return (self.z >= z[:, None] - reach) & (self.z <= z[:, None] + reach)

    def summarise(self, curves: np.ndarray) -> Columns:
        """The ln odds, redshift and error of each curve's highest peak."""
        steps = curves.argmax(axis=1)[:, None] + np.arange(-_PEAK_STEPS, _PEAK_STEPS + 1)
        inside = steps.clip(0, len(self.z) - 1)
        peak, z = np.take_along_axis(curves, inside, axis=1).astype(float), self.z[inside]
        top, z_step = peak[:, _PEAK_STEPS], LOG_Z_STEP * (1 + z)
        # The prior on redshift is flat, and 1 per unit.
        weight = np.exp(peak - top[:, None]) * (inside == steps) * z_step
        total = weight.sum(axis=1)
        mean = np.sum(weight * z, axis=1) / total
        variance = np.sum(weight * ((z - mean[:, None]) ** 2 + z_step**2 / 12), axis=1) / total
        return {
            "log_odds": top + np.log(total),
            "z_phot": mean,
            "z_phot_err": np.sqrt(variance + (self.model.z_err_floor(mean) * (1 + mean)) ** 2),
        }

    def describe(
        self, places: ScanPositions, values: Columns, centrals: np.ndarray | None = None
    ) -> Peaks:
        """Add the centre, richness and members of a peak at each place.

        `centrals` fixes each place's central galaxy, or with -1 keeps the place as the centre.
        """
        curves, centers, chances = self.scan_at(places, values["z_phot"])
        if centrals is not None:
            centers[:], chances[:] = -1, 0.0
            centers[:, 0], chances[:, 0] = centrals, centrals >= 0
        values = values | {"log_odds_at_peak": curves[:, 0].astype(float)}
        best = chances.argmax(axis=1)
        rows = np.arange(len(best))
        # If "no central is seen" is likelier than any galaxy, members are counted round the place.
        central = np.where(chances[rows, best] > 1 - chances.sum(axis=1), centers[rows, best], -1)
        east, north = places.east.copy(), places.north.copy()
        east[central >= 0] = self.galaxies.east[central[central >= 0]]
        north[central >= 0] = self.galaxies.north[central[central >= 0]]
        centered = places._replace(east=east, north=north)
        steps = self.steps(values["z_phot"])
        clusters, listed = self._count_members(centered, steps, centers, chances)
        members = {name: listed[name] for name in listed.dtype.names or ()}
        counted = {name: clusters[name] for name in ("richness", "richness_err", "masked_fraction")}
        place, galaxy = members["place"], members["galaxy"]
        members["place"] = values["place"][place]
        members["center_probability"] = np.sum(
            chances[place] * (centers[place] == galaxy[:, None]), axis=1
        )
        counted["richness_err"] = np.hypot(
            counted["richness_err"], self.field_error * counted["richness"]
        )
        return Peaks(values | counted | {"east": east, "north": north, "central": central}, members)

    def refine(self, peaks: Peaks) -> None:
        """Correct the z_phot of the peaks that have secure red members."""
        values, members = peaks.values, peaks.members
        owner = np.searchsorted(values["place"], members["place"])
        secure = (
            members["inside"]
            & (members["red"] > _SECURE_PROBABILITY)
            & (values["log_odds"][owner] > NOTABLE_LOG_ODDS)
        )
        rows, cluster = np.unique(owner[secure], return_inverse=True)
        if len(rows):
            mix = to_padded(self.model)
            values["z_phot"][rows] = refined_redshifts(
                self.tables,
                at_redshift(self.z, self.model.offset_scatters)[:, None, None] ** 2 * (mix @ mix.T),
                self.steps(values["z_phot"][rows]),
                values["richness"][rows],
                cluster,
                self.galaxies.photometry.take(self.galaxies.row[members["galaxy"][secure]]),
                members["red"][secure],
                members["center_probability"][secure],
            )

    def steps(self, z: np.ndarray) -> np.ndarray:
        """The index of the scanned redshift nearest to each z."""
        return np.searchsorted((self.z[1:] + self.z[:-1]) / 2, z)


def after_claims(
    places: ScanPositions,
    rows: np.ndarray,
    earlier: list[Peaks],
    claiming: np.ndarray | None = None,
) -> ScanPositions:
    """Some of the places, at which the members of earlier peaks count only by 1 - p."""
    subset = places.unclaimed(rows)
    if not earlier:
        return subset
    place, galaxy, probability = (
        np.concatenate([peaks.members[name] for peaks in earlier])
        for name in ("place", "galaxy", "probability")
    )
    kept = np.flatnonzero(np.isin(place, rows if claiming is None else rows[claiming]))
    kept = kept[np.argsort(place[kept], kind="stable")]
    start = np.append(np.searchsorted(place[kept], rows), len(kept))
    return subset._replace(claim_start=start, claimed=galaxy[kept], left=1 - probability[kept])
