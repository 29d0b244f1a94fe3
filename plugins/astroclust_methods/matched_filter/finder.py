"""Describing the clusters at the peaks of a scan."""

from dataclasses import dataclass

import numpy as np

from astroclust.colors import ColorModel, at_redshift
from astroclust.method import Columns

from .galaxies import Galaxies
from .neighbours import ScanPositions
from .photometry import to_padded
from .refining import refined_redshifts
from .scanner import Scanner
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


class Finder(Scanner):
    """A scanner that knows the colour model, and so can tell what a peak is."""

    def __init__(
        self, galaxies: Galaxies, tables: Tables, model: ColorModel, field_error: float
    ) -> None:
        super().__init__(galaxies, tables)
        self.model = model
        #: The relative error that the fit of the field adds to a richness.
        self.field_error = field_error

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
        clusters, listed = self.count_members(centered, steps, centers, chances)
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
