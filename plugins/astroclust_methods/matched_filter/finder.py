"""Scanning places of one tile, and describing the clusters at the peaks."""

from dataclasses import dataclass

import numpy as np

from astroclust.colors import ColorModel, at_redshift
from astroclust.method import STORED_PROBABILITY, Columns

from . import richness, scan
from .galaxies import Galaxies, empty_odds
from .photometry import to_padded
from .profiles import central_offset
from .refining import refined_redshifts
from .scan import N_CENTERS, ScanPositions
from .tables import REACH_ARCMIN, Z_STEP, Tables

#: Redshifts within this times 1 + z of a peak belong to it.
PEAK_HALF_WIDTH = 0.05
MOST_PEAKS = 3
#: A peak with these ln odds is surely a cluster (our own choice).
CLUSTER_LOG_ODDS = 7.0
# Another redshift for the same galaxies is a rival with this share of the best one's odds.
RIVAL_ODDS = 0.1
# A further peak is listed if the curve still rises above this.
_LEAST_LOG_ODDS = 3.0
# Galaxies less likely than this to be red members add nothing to the redshift.
_SECURE = 0.2
# So many of a peak's brightest members are tried as the centre of a host (our own choice).
_TRIAL_CENTERS = 10
# A host is sought for a peak of this richness, whatever its odds (our own choice).
_GROUP_RICHNESS = 10.0
# A free centre may lie this far from the place, in Mpc/h on each axis.
_FREE_OFFSET, _LARGEST_FREE_ARCMIN = 0.4, 4.0
# The share of sources that lie that far from their cluster's centre all the same.
_MISPLACED_SHARE = 0.03
# Unrelated clusters of richness 12, per (Mpc/h)² and unit redshift, and their fall with richness.
_CHANCE_PER_AREA, _RICHNESS_POWER = 0.6, -2.2


@dataclass(frozen=True)
class Peaks:
    """One cluster for each of some places, and its galaxies."""

    #: `place`, `log_odds`, `z_phot`, `z_phot_err`, `richness`, `richness_err`, `masked_fraction`,
    #: `east`, `north` and `central` (a galaxy, or -1).
    values: Columns
    #: `place`, `galaxy`, `probability`, `red`, `center_probability` and `inside`.
    members: Columns


def unclaimed_positions(
    east: np.ndarray, north: np.ndarray, error_arcmin: np.ndarray, shift: np.ndarray
) -> ScanPositions:
    """ScanPositions at which nothing is claimed."""
    start = np.zeros(len(east) + 1, np.int64)
    return ScanPositions(
        east, north, error_arcmin, shift, start, np.empty(0, np.int64), np.empty(0)
    )


class Finder:
    """Holds what one thread has worked out about a tile's galaxies."""

    def __init__(self, galaxies: Galaxies, tables: Tables, model: ColorModel) -> None:
        self.galaxies, self.tables, self.model = galaxies, tables, model
        self.z = tables.z.astype(float)
        self.odds = empty_odds(galaxies, tables)
        self._state = (galaxies, tables, self.odds, scan.empty_work(galaxies, tables))
        self._room = 1000

    def scan(
        self, places: ScanPositions, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """ln odds at the wanted steps (else -inf), and the centrals at each place's best."""
        curves = np.full(wanted.shape, -np.inf)
        centers = np.full((len(wanted), N_CENTERS), -1)
        probability = np.zeros(centers.shape)
        scan.scan(*self._state, places, wanted, curves, centers, probability)
        return curves, centers, probability

    def window(self, z: np.ndarray, widths: float = 1.0) -> np.ndarray:
        """The steps that belong to a peak at each redshift."""
        return np.abs(self.z - z[:, None]) <= widths * PEAK_HALF_WIDTH * (1 + z[:, None])

    def summarise(self, curves: np.ndarray) -> Columns:
        """The ln odds, redshift and error of each curve's highest peak."""
        top = curves.max(axis=1, keepdims=True)
        weight = np.exp(curves - top) * self.window(self.z[curves.argmax(axis=1)])
        total = weight.sum(axis=1)
        z = np.sum(weight * self.z, axis=1) / total
        variance = np.sum(weight * (self.z - z[:, None]) ** 2, axis=1) / total + Z_STEP**2 / 12
        return {
            # The prior on redshift is flat, and 1 per unit.
            "log_odds": top[:, 0] + np.log(total * Z_STEP),
            "z_phot": z,
            "z_phot_err": np.sqrt(variance + (self.model.z_err_floor(z) * (1 + z)) ** 2),
        }

    def describe(self, places: ScanPositions, values: Columns) -> Peaks:
        """Add the centre, richness and members of a peak at each place."""
        steps, one_step = self._steps(values["z_phot"]), self._one_step(values["z_phot"])
        curves, centers, chances = self.scan(places, one_step)
        values = values | {"log_odds_at_peak": curves[one_step]}
        best = chances.argmax(axis=1)
        rows = np.arange(len(best))
        # If "no central is seen" is likelier than any galaxy, members are counted round the place.
        central = np.where(chances[rows, best] > 1 - chances.sum(axis=1), centers[rows, best], -1)
        east, north = places.east.copy(), places.north.copy()
        east[central >= 0] = self.galaxies.east[central[central >= 0]]
        north[central >= 0] = self.galaxies.north[central[central >= 0]]
        centered = places._replace(east=east, north=north)
        while True:
            room = self._room
            found = richness.Found(
                np.empty((len(steps), 3)), np.empty((room, 3), np.int64), np.empty((room, 2))
            )
            listed = richness.count_members(*self._state, centered, steps, centers, chances, found)
            if listed <= room:
                break
            self._room = 2 * listed
        place, galaxy, inside = found.members[:listed].T
        members = {"place": values["place"][place], "galaxy": galaxy, "inside": inside > 0}
        members["probability"], members["red"] = found.probability[:listed].T
        members["center_probability"] = np.sum(
            chances[place] * (centers[place] == galaxy[:, None]), axis=1
        )
        counted = dict(
            zip(("richness", "richness_err", "masked_fraction"), found.values.T, strict=True)
        )
        return Peaks(values | counted | {"east": east, "north": north, "central": central}, members)

    def associate(self, places: ScanPositions, values: Columns) -> Peaks:
        """Describe the peak at each place, and score it as the counterpart of a source there.

        A real cluster nearby makes high odds against an empty field wherever the source is. So
        the odds with the centre at the place are set against those with the centre left free.
        Where the galaxies prove to be the outskirts of such a host, the host is described.
        """
        peaks = self.describe(places, values)
        values = peaks.values
        _, misplaced, by_chance = self._explanations(places, values, 0.0)
        values["score"] = np.logaddexp(values["log_odds"], misplaced) - np.logaddexp(0, by_chance)
        rows, galaxy = self._better_centers(places, peaks)
        if not len(rows):
            return peaks
        here, z, log_odds = _take(places, rows), values["z_phot"][rows], values["log_odds"][rows]
        hosts = self._hosts(here, galaxy, z)
        # Seen from far out, the brightest member in reach may only be on the way to the centre.
        further, nearer = self._better_centers(here, hosts)
        if len(further):
            galaxy[further] = nearer
            hosts = self._hosts(here, galaxy, hosts.values["z_phot"])
        host = hosts.values
        offset = np.hypot(host["east"] - here.east, host["north"] - here.north)
        there = self._on(here, galaxy)._replace(error_arcmin=here.error_arcmin)
        centered, misplaced, by_chance = self._explanations(there, host, offset)
        # With the host's centre known, the offset and the position error alone decide.
        host["score"] = np.maximum(centered, log_odds) - np.logaddexp(0, by_chance)
        # A cluster that stands without the host's galaxies is a neighbour, and keeps its centre.
        own = self._odds_at(_subset(here, np.arange(len(rows)), [hosts]), z)
        own += log_odds - values["log_odds_at_peak"][rows]
        borrowed = own < np.clip(log_odds / 2, 0, CLUSTER_LOG_ODDS)
        elsewhere = np.logaddexp(misplaced, by_chance)
        # A central galaxy gives way to one within the error, or to none, only for far higher odds.
        to_beat = log_odds + CLUSTER_LOG_ODDS * (values["central"][rows] >= 0)
        likelier = np.where(
            host["central"] >= 0,
            (elsewhere > np.maximum(centered, log_odds)) | (centered > to_beat),
            np.minimum(elsewhere, host["log_odds"]) > to_beat,
        )
        is_host = (host["log_odds"] > CLUSTER_LOG_ODDS) & (offset < REACH_ARCMIN)
        return _replaced(peaks, rows, hosts, is_host & borrowed & likelier)

    def _hosts(self, places: ScanPositions, galaxy: np.ndarray, z: np.ndarray) -> Peaks:
        """The peak near each redshift, measured with a galaxy as the centre."""
        there = self._on(places, galaxy)
        curves = self.scan(there, self.window(z))[0]
        return self.describe(there, self.summarise(curves) | {"place": np.arange(len(z))})

    def _explanations(
        self, places: ScanPositions, values: Columns, offset_arcmin: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """ln odds of each cluster, given a source at an offset from its place, if the source is
        at its centre within the error, is misplaced in it, or is unrelated to it."""
        scale = self.tables.scale[self._steps(values["z_phot"])]
        wide = np.hypot(places.error_arcmin, np.minimum(_FREE_OFFSET / scale, _LARGEST_FREE_ARCMIN))
        free = self._odds_at(places._replace(error_arcmin=wide), values["z_phot"])
        free += values["log_odds"] - values["log_odds_at_peak"]
        area = 2 * np.pi * wide**2
        density = central_offset(offset_arcmin**2, places.error_arcmin, scale)
        per_area = _CHANCE_PER_AREA * (np.maximum(values["richness"], 6) / 12) ** _RICHNESS_POWER
        return (
            free + np.log(density * area + 1e-300),
            free + np.log(_MISPLACED_SHARE) - 0.5 * (offset_arcmin / wide) ** 2,
            free + np.log(per_area * area * scale**2),
        )

    def _better_centers(self, places: ScanPositions, peaks: Peaks) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose odds are higher when centred on another bright member, and that galaxy."""
        values, members = peaks.values, peaks.members
        row = np.searchsorted(values["place"], members["place"])
        # Richness reaches further out than the odds do, so it can be a host's where they are low.
        notable = (values["log_odds"] > _LEAST_LOG_ODDS) | (values["richness"] > _GROUP_RICHNESS)
        found = notable[row] & (members["red"] > STORED_PROBABILITY)
        row, galaxy = row[found], members["galaxy"][found]
        order = np.lexsort((self.galaxies.photometry.mag[galaxy], row))
        row, galaxy = row[order], galaxy[order]
        bright = np.arange(len(row)) - np.searchsorted(row, row) < _TRIAL_CENTERS
        row, galaxy = row[bright], galaxy[bright]
        odds = self._odds_at(self._on(_take(places, row), galaxy), values["z_phot"][row])
        order = np.lexsort((-odds, row))
        best = order[np.unique(row[order], return_index=True)[1]]
        row, galaxy = row[best], galaxy[best]
        better = (galaxy != values["central"][row]) & (odds[best] > values["log_odds_at_peak"][row])
        return row[better], galaxy[better]

    def _on(self, places: ScanPositions, galaxy: np.ndarray) -> ScanPositions:
        """The places, each moved exactly onto a galaxy."""
        return places._replace(
            east=self.galaxies.east[galaxy].astype(float),
            north=self.galaxies.north[galaxy].astype(float),
            error_arcmin=np.zeros(len(galaxy)),
        )

    def _odds_at(self, places: ScanPositions, z: np.ndarray) -> np.ndarray:
        one_step = self._one_step(z)
        return np.asarray(self.scan(places, one_step)[0][one_step])

    def find(self, places: ScanPositions, wanted: np.ndarray) -> tuple[np.ndarray, list[Peaks]]:
        """Each place's curve, and its peaks in the order found, each with its `score`."""
        curves = self.scan(places, wanted)[0]
        rows = np.flatnonzero(wanted.any(axis=1))
        here = _subset(places, rows, [])
        peaks = [self.associate(here, self.summarise(curves[rows]) | {"place": rows})]
        first = peaks[0].values
        best_odds, best_score = np.full((2, len(curves)), np.inf)
        best_odds[rows], best_score[rows] = first["log_odds"], first["score"]
        left = curves.copy()
        while len(peaks) < MOST_PEAKS:
            last = peaks[-1].values
            rows = last["place"]
            left[rows] = np.where(self.window(last["z_phot"]), -np.inf, left[rows])
            rows = rows[left[rows].max(axis=1) > np.minimum(_LEAST_LOG_ODDS, best_odds[rows])]
            # Taking the earlier peaks' members away can only lower the curve.
            remaining = self.scan(_subset(places, rows, peaks), left[rows] > _LEAST_LOG_ODDS)[0]
            # A rival is another redshift for the same galaxies, so it keeps them.
            whole = self.summarise(left[rows])["log_odds"]
            rival = (whole > best_odds[rows] + np.log(RIVAL_ODDS)) & (remaining.max(axis=1) < whole)
            remaining[rival] = left[rows[rival]]
            # The flank of an earlier peak is no peak.
            top = np.clip(remaining.argmax(axis=1)[:, None] + [-1, 0, 1], 0, len(self.z) - 1)
            kept = np.isfinite(np.take_along_axis(left[rows], top, axis=1)).all(axis=1)
            kept &= rival | (remaining.max(axis=1) > _LEAST_LOG_ODDS)
            rows, rival = rows[kept], rival[kept]
            here = _subset(places, rows, peaks, ~rival)
            peaks.append(self.associate(here, self.summarise(remaining[kept]) | {"place": rows}))
            values = peaks[-1].values
            as_rival = best_score[rows] + np.minimum(values["log_odds"] - best_odds[rows], 0)
            values["score"] = np.where(rival, as_rival, values["score"])
        for each in peaks:
            self.refine(each)
        return curves, peaks

    def refine(self, peaks: Peaks) -> None:
        """Correct the z_phot of the peaks that have secure red members."""
        values, members = peaks.values, peaks.members
        owner = np.searchsorted(values["place"], members["place"])
        secure = (
            members["inside"]
            & (members["red"] > _SECURE)
            & (values["log_odds"][owner] > _LEAST_LOG_ODDS)
        )
        rows, cluster = np.unique(owner[secure], return_inverse=True)
        if len(rows):
            mix = to_padded(self.model)
            values["z_phot"][rows] = refined_redshifts(
                self.tables,
                at_redshift(self.z, self.model.offset_scatters)[:, None, None] ** 2 * (mix @ mix.T),
                self._steps(values["z_phot"][rows]),
                values["richness"][rows],
                cluster,
                self.galaxies.photometry.take(members["galaxy"][secure]),
                members["red"][secure],
                members["center_probability"][secure],
            )

    def _steps(self, z: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.z[1:] - Z_STEP / 2, z)

    def _one_step(self, z: np.ndarray) -> np.ndarray:
        return np.asarray(self._steps(z)[:, None] == np.arange(len(self.z)))


def _subset(
    places: ScanPositions,
    rows: np.ndarray,
    earlier: list[Peaks],
    claiming: np.ndarray | None = None,
) -> ScanPositions:
    """Some of the places, at which the members of earlier peaks count only by 1 - p."""
    subset = unclaimed_positions(*(column[rows] for column in places[:4]))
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


def _take(places: ScanPositions, rows: np.ndarray) -> ScanPositions:
    """Some of the places, perhaps repeated, with what is claimed at each."""
    counts = np.diff(places.claim_start)[rows]
    start = np.append(0, np.cumsum(counts))
    kept = np.arange(start[-1]) + np.repeat(places.claim_start[rows] - start[:-1], counts)
    return unclaimed_positions(*(column[rows] for column in places[:4]))._replace(
        claim_start=start, claimed=places.claimed[kept], left=places.left[kept]
    )


def _replaced(peaks: Peaks, rows: np.ndarray, hosts: Peaks, taken: np.ndarray) -> Peaks:
    """The peaks, with those of `rows` that are `taken` giving way to their hosts."""
    values, place = peaks.values, peaks.values["place"][rows]
    # The odds stay those at the place, since its other peaks are weighed against them.
    for name in values.keys() - {"place", "log_odds", "log_odds_at_peak"}:
        values[name][rows[taken]] = hosts.values[name][taken]
    stays = ~np.isin(peaks.members["place"], place[taken])
    comes = taken[hosts.members["place"]]
    new = hosts.members | {"place": place[hosts.members["place"]]}
    members = {k: np.concatenate([old[stays], new[k][comes]]) for k, old in peaks.members.items()}
    order = np.argsort(members["place"], kind="stable")
    return Peaks(values, {name: column[order] for name, column in members.items()})
