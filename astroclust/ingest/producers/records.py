"""The record that describes one producer's tables, and its parts.

A field that holds column names has blanks between them, and the first that a table has is meant.
Letter case and punctuation do not matter.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Rows:
    """The rows that pass a test on one column. A table without the column has none."""

    column: str
    #: A regular expression that the cell holds. Without one, the cell is tested as a number.
    text: str = ""
    at_least: float | None = None
    at_most: float | None = None
    #: The number has one of these bits set.
    bits: int = 0
    #: A column that is subtracted first.
    minus: str = ""
    #: Tests that the row must pass too, and tests that it must fail.
    where: tuple["Rows", ...] = ()
    unless: tuple["Rows", ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Rows":
        """Undo `dataclasses.asdict`."""
        nested: dict[str, Any] = {
            name: tuple(map(cls.from_json, stored[name])) for name in ("where", "unless")
        }
        return cls(**{**stored, **nested})


def false(column: str) -> Rows:
    """The rows in which a logical column is false, however the format spells that."""
    return Rows(column, text=r"(?i)^(f|false|0|0\.0)$")


@dataclass(frozen=True)
class Source:
    """Where a producer keeps one of our columns."""

    names: str
    #: Its error, where that is not named after it.
    errors: str = ""
    #: Its unit, for copies that state none or spell it in a way that no library reads.
    unit: str = ""
    #: The names mean this only in a table that has one of these columns too.
    beside: str = ""
    #: Rows in which the value does not count.
    unless: tuple[Rows, ...] = ()
    #: The rows in which a cluster's redshift is of each kind; True for all rows.
    spectroscopic: tuple[Rows, ...] | bool = ()
    photometric: tuple[Rows, ...] | bool = ()
    #: The energy band of an X-ray flux or luminosity.
    band_kev: tuple[float, float] | None = None


@dataclass(frozen=True)
class Photometry:
    """One way of measuring every band, with {} for the band. Colours must not mix two."""

    value: str
    errors: str
    #: Of several kinds in a table of no known producer, the lowest rank is read.
    rank: int = 9
    #: None where some releases are corrected for dust and others are not.
    dereddened: bool | None = False
    #: The unit, if the values are fluxes.
    unit: str = ""


@dataclass(frozen=True)
class PositionError:
    """A position error that is not 1 sigma on each axis, which is ours."""

    meaning: str
    #: How many times larger than ours it is.
    sigmas: float
    #: Columns that follow the convention in the producer's tables, and in rows with its names.
    names: str = ""
    #: Columns that follow it in any table, since nobody else uses their names.
    own_names: str = ""
    #: In another unit than this, the column has been converted by someone and is left alone.
    unit: str = ""


@dataclass(frozen=True, kw_only=True)
class Producer:
    """A survey, a cluster catalog or a program, and what its columns mean.

    Attributes
    ----------
    name, title
        Its key in `PRODUCERS`, and what the import calls it.
    signatures
        A table is recognised by any one of these. Each is a set of regular expressions, with
        blanks between them, that must all match the name of a column in lower case, with or
        without its punctuation.
    name_pattern
        A list of clusters is also recognised if most of its names begin so.
    prefix
        The acronym that an archive leaves off the names.
    holds_clusters
        Whether the rows are clusters, whose redshifts are not those of galaxies.
    sources
        For our columns, where they are. Each further source fills the rows that are still empty.
        General aliases find the columns that are not listed.
    ignored
        Columns that do not mean what their names suggest.
    position_error
        The convention of its position errors.
    bands, photometry
        Its bands, and its kinds of galaxy magnitude, best first. They are raw unless they say
        otherwise. A vector column holds all the bands, in this order.
    extinction
        The extinction in a band, with {} for the band: in mag, or as a transmission if so named.
    zero_point
        A column, with {} for the band, that is still to be added to the magnitudes.
    total_band
        The band of the source of `mag_total`, which is raw, and may have {} for it.
    filters, other_filters
        The preset of its filters, and another with the rows that were observed through that.
    screens
        The rows to leave out, under the name that ``--column NAME=none`` switches off: `type`,
        `primary`, `quality`, `z_warning` or `z_kind`.
    """

    name: str
    title: str
    signatures: tuple[str, ...]
    name_pattern: str = ""
    prefix: str = ""
    holds_clusters: bool = False
    sources: Mapping[str, tuple[Source, ...]] = field(default_factory=dict)
    ignored: str = ""
    position_error: PositionError | None = None
    bands: tuple[str, ...] = ()
    photometry: tuple[Photometry, ...] = ()
    extinction: str = ""
    zero_point: str = ""
    total_band: str = ""
    filters: str | None = None
    other_filters: tuple[str, tuple[Rows, ...]] | None = None
    screens: Mapping[str, tuple[Rows, ...]] = field(default_factory=dict)


def sources(**columns: str | Source | tuple[Source, ...]) -> dict[str, tuple[Source, ...]]:
    """`Producer.sources`, from plain names, single sources, or sources with their fall-backs."""
    given = {ours: Source(it) if isinstance(it, str) else it for ours, it in columns.items()}
    return {ours: it if isinstance(it, tuple) else (it,) for ours, it in given.items()}


#: The words by which catalogs say of which kind a redshift is.
SPECTROSCOPIC_WORDS = r"(?i)^(s|sz|(.*[^a-z])?z?spec.*)$"
PHOTOMETRIC_WORDS = r"(?i)^(p|ph|pz|(.*[^a-z])?z?phot.*)$"


def typed_redshift(names: str, kind_column: str) -> Source:
    """A cluster's redshift, beside a column that says in words of which kind it is."""
    return Source(
        names,
        spectroscopic=(Rows(kind_column, SPECTROSCOPIC_WORDS),),
        photometric=(Rows(kind_column, PHOTOMETRIC_WORDS),),
    )
