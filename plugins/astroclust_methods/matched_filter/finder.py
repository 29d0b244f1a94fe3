"""Scanning places of one tile, and describing the clusters at the peaks."""

from dataclasses import dataclass

import numpy as np

from astroclust.colors import ColorModel, at_redshift
from astroclust.method import Columns

from . import richness, scan
from .galaxies import Galaxies, empty_odds, fill_awaited
from .photometry import to_padded
from .refining import refined_redshifts
from .scan import N_CENTERS, ScanPositions
from .tables import Z_STEP, Tables

# All of these are our own choices.
#: Redshifts within this times 1 + z of a peak belong to it.
PEAK_HALF_WIDTH = 0.05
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
        self.odds = empty_odds(galaxies, tables)
        self._state = (galaxies, tables, self.odds)
        self._work = scan.empty_work(galaxies, tables)
        self._scratch = richness.empty_scratch(galaxies, tables)
        # Rows set aside for members. It grows whenever they prove too few.
        self._room = 1000

    def scan(
        self, places: ScanPositions, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """ln odds at the wanted steps (else -inf), and the centrals at each place's best."""
        curves = np.full(wanted.shape, -np.inf)
        centers = np.full((len(wanted), N_CENTERS), -1)
        probability = np.zeros(centers.shape)
        done = np.zeros(len(wanted), bool)
        while True:
            scan.scan(*self._state, self._work, places, wanted, done, curves, centers, probability)
            if not fill_awaited(*self._state):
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

    def describe(
        self, places: ScanPositions, values: Columns, centrals: np.ndarray | None = None
    ) -> Peaks:
        """Add the centre, richness and members of a peak at each place.

        `centrals` fixes each place's central galaxy, or with -1 keeps the place as the centre.
        """
        steps, one_step = self.steps(values["z_phot"]), self.one_step(values["z_phot"])
        curves, centers, chances = self.scan(places, one_step)
        if centrals is not None:
            centers[:], chances[:] = -1, 0.0
            centers[:, 0], chances[:, 0] = centrals, centrals >= 0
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
            found = richness.empty_found(len(steps), self._room)
            listed = richness.count_members(
                *self._state, self._scratch, centered, steps, centers, chances, found
            )
            if listed > self._room:
                fill_awaited(*self._state)
                self._room = 2 * listed
            elif not fill_awaited(*self._state):
                break
        members = {name: found.members[name][:listed] for name in richness.MEMBER.fields or ()}
        place, galaxy = members["place"], members["galaxy"]
        members["place"] = values["place"][place]
        members["center_probability"] = np.sum(
            chances[place] * (centers[place] == galaxy[:, None]), axis=1
        )
        counted = {name: found.clusters[name] for name in richness.CLUSTER.fields or ()}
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
                self.galaxies.photometry.take(members["galaxy"][secure]),
                members["red"][secure],
                members["center_probability"][secure],
            )

    def steps(self, z: np.ndarray) -> np.ndarray:
        """The index of the scanned redshift nearest to each z."""
        return np.searchsorted(self.z[1:] - Z_STEP / 2, z)

    def one_step(self, z: np.ndarray) -> np.ndarray:
        """A mask of shape (places, steps) that picks only the step nearest to each z."""
        return np.asarray(self.steps(z)[:, None] == np.arange(len(self.z)))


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
