"""What a method may learn of the whole survey before a run."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from astroclust.field import Positions, Tile
from astroclust.photometry import Filters, bands_in, filters_of
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology
from astroclust.sky.coverage import Coverage

__all__ = ["CrowdedPatch", "Sample", "Survey"]


@dataclass(frozen=True)
class CrowdedPatch:
    """A part of a sample that may hold many members of the candidates' clusters."""

    tile: Tile
    candidates: Positions
    #: Where each galaxy of the tile stands in the sample, or -1.
    rows: np.ndarray


@dataclass(frozen=True)
class Sample:
    """All the galaxies, without their spectra, of a fair share of the covered sky.

    Where the sky is mostly cut-outs round the candidates, their own surroundings are left out.
    """

    columns: Mapping[str, np.ndarray]
    area_arcmin2: float
    #: Places spread evenly over that area: `ra`, `dec`, and `depth_mag` from a depth map, else NaN.
    points: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: Given where the candidates' clusters still weigh on the sample, as on small cut-outs.
    crowded: tuple[CrowdedPatch, ...] = ()
    #: The galaxies near the candidates that were left out of `columns`; None if none were.
    set_aside: Mapping[str, np.ndarray] | None = None


@dataclass(frozen=True, kw_only=True)
class Survey:
    """One survey of the catalog, as `Method.prepare` sees it."""

    name: str
    columns: tuple[str, ...]
    #: Loads the sample, which can take a second.
    sample: Callable[[], Sample]
    #: Differs between runs whose samples may differ; put it in the keys of `cache`.
    sample_key: str = ""
    filters: Filters | None = None
    cosmology: Cosmology = field(default_factory=Cosmology)
    #: What `astroclust train` fitted for this method, if it has been run.
    trained_model: Mapping[str, Any] | None = None
    #: JSON values kept in the catalog until the survey's galaxies change: a place for slow fits.
    cache: MutableMapping[str, Any] = field(default_factory=dict)

    @property
    def bands(self) -> tuple[str, ...]:
        """The bands that have magnitudes, blue to red."""
        return bands_in(self.columns)

    @classmethod
    def from_columns(cls, columns: Mapping[str, np.ndarray], *, name: str) -> "Survey":
        """A survey held in memory, which must lie within a few degrees."""

        def sample() -> Sample:
            ra, dec = columns["ra"], columns["dec"]
            center = geometry.from_vectors(geometry.unit_vectors(ra, dec).sum(axis=0))
            coverage = Coverage.from_galaxies(*geometry.to_plane(ra, dec, *center))
            return Sample(columns, float(coverage.covered.sum() * coverage.cell_arcmin**2))

        return cls(name=name, columns=tuple(columns), sample=sample, filters=filters_of(name))
