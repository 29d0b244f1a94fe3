"""The interface of a membership method. `docs/plugins.md` shows how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from astroclust.colors import ColorModel
from astroclust.columns import Columns, ReadColumns
from astroclust.errors import AstroclustError
from astroclust.field import Field, Positions, Tile
from astroclust.science import summary
from astroclust.survey import KnownRedshifts, Survey

__all__ = [
    "MEMBER_PROBABILITY",
    "STORED_PROBABILITY",
    "Columns",
    "Detection",
    "Detections",
    "KnownRedshifts",
    "Method",
    "Owns",
    "ReadColumns",
    "Trained",
    "Validation",
    "VelocityFit",
    "checked_probability",
]

#: A galaxy counts as a member if it is at least as likely to be one as not.
MEMBER_PROBABILITY = 0.5
#: Galaxies less likely than this are not stored with a candidate.
STORED_PROBABILITY = 0.05
#: Says, for arrays of RA and Dec, which of those centres are this tile's to report.
Owns = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True, eq=False)
class _Membership:
    #: For each galaxy of the field, in [0, 1].
    probability: np.ndarray
    #: Who counts as a member; by default, those with a probability of 0.5 or more.
    is_member: np.ndarray | None = None
    center_ra: float = np.nan
    center_dec: float = np.nan
    #: Further numbers and text of the method's own, stored as JSON.
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def members(self) -> np.ndarray:
        if self.is_member is None:
            return self.probability >= MEMBER_PROBABILITY
        return np.asarray(self.is_member, bool)

    def numbers(self) -> dict[str, float]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.type is float}


@dataclass(frozen=True, kw_only=True, eq=False)
class Detection(_Membership):
    """What a method found at one position. Unknown is NaN."""

    #: Ranks positions, the best highest. NaN means that nothing was found.
    score: float = np.nan
    z_phot: float = np.nan
    z_phot_err: float = np.nan
    richness: float = np.nan
    richness_err: float = np.nan
    #: The share of the cluster's expected members that fall off the covered sky.
    masked_fraction: float = np.nan
    #: The redshift beyond which the data are too shallow.
    z_max: float = np.nan
    #: The redshift beyond which half the red galaxies of 0.2 L* are lost.
    z_complete: float = np.nan
    #: 1 where another redshift is nearly as likely, else 0.
    ambiguous: float = np.nan


@dataclass(frozen=True, kw_only=True, eq=False)
class VelocityFit(_Membership):
    """A nearby cluster, found from velocities. The core fills in what is left NaN, if it can."""

    cz: float = np.nan
    cz_err: float = np.nan
    sigma_v: float = np.nan
    sigma_v_err: float = np.nan
    center_err_arcmin: float = np.nan
    r200_kpc: float = np.nan
    r200_kpc_err: float = np.nan
    m200_msun: float = np.nan
    m200_msun_err: float = np.nan
    #: For each galaxy, its number in `details["subclusters"]`, or NaN.
    subcluster: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Detections:
    """What a method found at many positions, as columns."""

    #: One value a position: the numbers of `Detection`, by name.
    values: Mapping[str, np.ndarray]
    #: One value a likely galaxy, by rising `position`: `position`, `row` (in the tile),
    #: `probability` and `is_member`; optionally `center_probability`, `red_probability` (that of
    #: being red, if a member) and `peak` (from 1).
    members: Mapping[str, np.ndarray]
    details: Sequence[Mapping[str, Any]] | None = None
    #: One value a redshift peak: `position`, `peak` (1 is the best), `score`, `z_phot`,
    #: `z_phot_err`, `richness`, `richness_err`, `center_ra` and `center_dec`.
    peaks: Mapping[str, np.ndarray] | None = None
    #: Evenly spaced redshifts, shape (k,), and each position's log-likelihood, shape (n, k).
    curves: tuple[np.ndarray, np.ndarray] | None = None

    @staticmethod
    def names() -> set[str]:
        """The names that `values` may have."""
        return set(Detection(probability=np.empty(0)).numbers())


@dataclass(frozen=True, kw_only=True, eq=False)
class Validation:
    """Redshifts measured without the help of their known values: one row of `train`'s table."""

    #: What was measured, such as "candidates".
    sample: str
    #: What it was measured with, such as "trained".
    model: str
    z_known: np.ndarray
    z_phot: np.ndarray
    z_phot_err: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class Trained:
    """What `Method.train` fitted."""

    #: Stored as JSON. Later runs of this method, and of no other, get it as `trained_model`.
    model: Mapping[str, Any]
    validations: Sequence[Validation] = ()
    #: Sentences for the user.
    notes: Sequence[str] = ()
    #: Optional. Given a tile's columns and the indices of the galaxies that lack a photo-z, it
    #: gives their redshifts and errors, with NaN for none. They are stored in the catalog.
    photo_z: Callable[[ReadColumns, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None


class Method(ABC):
    """The base of every method: a frozen dataclass whose fields are its `--set` parameters.

    Only `membership` is needed. Override a later step where the method knows better.
    """

    #: The commands that the method can serve: "cluster", "search", "train" or "virgo".
    #: One that serves "virgo" serves `dynamics` too.
    commands: ClassVar[tuple[str, ...]] = ("cluster", "virgo")
    #: True if `detect_many` learns from the tile, so that `detect` on one field may differ.
    uses_whole_tile: ClassVar[bool] = False
    #: True if several threads may use the method at once, each on a tile of its own.
    thread_safe: ClassVar[bool] = False
    #: For each command, the papers that its exports cite for the method.
    papers: ClassVar[Mapping[str, Sequence[str]]] = {}
    #: How far from a position the method sees galaxies.
    field_radius_arcmin: ClassVar[float] = 10.0

    @abstractmethod
    def membership(self, field: Field) -> np.ndarray:
        """Each galaxy's probability of belonging to the cluster: shape (n,), in [0, 1]."""

    def prepare(self, survey: Survey) -> Self:
        """The method to run on this survey. Called once, before any position of a run."""
        return self

    def provenance(self) -> Mapping[str, Any]:
        """What a run should record beside the parameters, such as the model that was used."""
        return {}

    def train(self, survey: Survey, known: KnownRedshifts) -> Trained:
        """Fit a model to known redshifts, for a method whose `commands` has "train".

        Parameters
        ----------
        survey : Survey
            The survey, with no `trained_model`. The method has not been prepared for it.
        known : KnownRedshifts
            The positions of known redshift, and their galaxies.

        Returns
        -------
        Trained
            The model, which `prepare` will find in `survey.trained_model`.
        """
        raise NotImplementedError("a method that lists train among its commands must define it")

    def red_sequence(self, survey: Survey) -> ColorModel | None:
        """The ridge line that the report draws in its colour-magnitude diagrams.

        Parameters
        ----------
        survey : Survey
            The survey, with the run's `trained_model`. The method has not been prepared for it.

        Returns
        -------
        ColorModel or None
            None, the default, for a method that has no model of the colours.
        """
        return None

    def blank_sky(self, seed: int) -> Tile | None:
        """A simulated sky like the survey's, with chance clusters but no sources.

        Random positions are measured on it where the survey has too little sky of its own. None,
        the default, for a method that has no model of the field: it then gives no verdict there.
        """
        return None

    def detect(self, field: Field) -> Detection:
        """Redshift, richness and score at one position of a `cluster` run."""
        probability = checked_probability(self.membership(field), field)
        return Detection(probability=probability, **summary.summarise(field, probability))

    def detect_many(self, tile: Tile, positions: Positions) -> Detections:
        """`detect` at each position of a tile."""
        numbers, details = [], []
        members: dict[str, list[np.ndarray]] = {
            name: [] for name in ("position", "row", "probability", "is_member")
        }
        for index, around in enumerate(tile.fields(positions, self.field_radius_arcmin)):
            found = self.detect(around) if len(around) else Detection(probability=np.empty(0))
            probability, is_member = checked_probability(found.probability, around), found.members
            kept = np.flatnonzero(is_member | (probability >= STORED_PROBABILITY))
            members["position"].append(np.full(len(kept), index))
            members["row"].append(around.rows[kept])
            members["probability"].append(probability[kept])
            members["is_member"].append(is_member[kept])
            numbers.append(found.numbers())
            details.append(found.details)
        return Detections(
            {name: np.array([row[name] for row in numbers], float) for name in numbers[0]},
            {name: np.concatenate(parts) for name, parts in members.items()},
            details,
        )

    def remeasure(self, tile: Tile, centers: Positions, z: np.ndarray) -> Detections | None:
        """Members and richness about centres and at redshifts that are held fixed.

        Review calls this after a centre is moved or a redshift is set.

        Parameters
        ----------
        tile : Tile
            The galaxies round the centres.
        centers : Positions
            The centres. `position_err_arcsec` is 0 where a reviewer chose one, else NaN.
        z : numpy.ndarray
            The redshift of each cluster, shape (n,).

        Returns
        -------
        Detections or None
            The members, and `richness`, `richness_err` and `masked_fraction` among the values.
            None, the default, for a method that cannot: those values then become NULL.
        """
        return None

    def search(self, tile: Tile, owns: Owns) -> tuple[Positions, Detections] | None:
        """The clusters of a tile, for a method whose `commands` has "search"; None if none."""
        raise NotImplementedError("a method that lists search among its commands must define it")

    def fit_velocities(self, field: Field) -> VelocityFit:
        """The members of the one cluster of a `virgo` run."""
        return VelocityFit(probability=checked_probability(self.membership(field), field))


def checked_probability(probability: Any, field: Field) -> np.ndarray:
    """The probabilities as floats, or an error that says how they break the contract."""
    values = np.asarray(probability)
    if values.shape != (len(field),) or values.dtype.kind not in "biuf":
        raise AstroclustError(
            f"it must give one probability for each of the {len(field)} galaxies, "
            f"but gave {type(probability).__name__} of shape {values.shape}"
        )
    if len(values) and not 0 <= values.min() <= values.max() <= 1:
        raise AstroclustError("it gave probabilities that are NaN or outside [0, 1]")
    return values.astype(float, copy=False)
