"""What a method may learn of the whole survey before a run."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from astroclust.columns import Columns
from astroclust.field import Positions, Tile
from astroclust.photometry import Filters, bands_in, filters_of
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology

__all__ = ["Patch", "Sample", "Survey"]


@dataclass(frozen=True)
class Patch:
    """A piece of a sample's sky, with a margin."""

    tile: Tile
    #: True for the tile's galaxies that are not in the margin.
    own: np.ndarray


@dataclass(frozen=True)
class Sample:
    """All the galaxies, without their spectra, of a fair share of the covered sky.

    Where the sky is mostly cut-outs round the candidates, their own surroundings are left out.
    """

    columns: Mapping[str, np.ndarray]
    area_arcmin2: float
    #: Places spread evenly over that area: `ra`, `dec`, and `depth_mag` from a depth map, else NaN.
    points: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: The same sky with nothing left out, so that it is the same for any candidates; and its area.
    patches: tuple[Patch, ...] = ()
    whole_area_arcmin2: float = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class KnownRedshifts:
    """What `Method.train` learns from: candidates, calibrators, then spectra. It may be empty."""

    positions: Positions
    #: The redshift at each position, shape (n,).
    z: np.ndarray
    #: True for the catalog's candidates, which `validate` scores.
    is_candidate: np.ndarray
    #: True for candidates and calibrators; False for a spectrum, which need not lie in a cluster.
    is_cluster: np.ndarray
    #: The model that an earlier `train` left in use, if any.
    earlier_model: Mapping[str, Any] | None = None
    #: Given a margin in arcmin, yields each tile and the indices of the positions in it.
    tiles: Callable[[float], Iterator[tuple[Tile, np.ndarray]]]
    #: Runs a prepared method at the positions, or only at the indices given as a second argument.
    #: Gives `z_phot`, `z_phot_err`, `richness`, `score` and `has_data`, each of shape (n,).
    measure: Callable[..., Columns]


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
    #: In a `cluster` or `search` run: reads the catalog's known redshifts. `known_key` differs
    #: where they do, and goes in the keys of whatever `cache` keeps of them.
    known: Callable[[], KnownRedshifts] | None = None
    known_key: str = ""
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
            tile = Tile(columns, float(center[0]), float(center[1]), Cosmology())
            area = float(tile.coverage.covered.sum() * tile.coverage.cell_arcmin**2)
            patch = Patch(tile, np.ones(len(tile), bool))
            return Sample(columns, area, patches=(patch,), whole_area_arcmin2=area)

        return cls(name=name, columns=tuple(columns), sample=sample, filters=filters_of(name))
