"""Whether two entries are one cluster, and matching runs with the catalogs of known clusters."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import known, runs
from astroclust.catalog.candidates import SAME_NAME_ARCSEC, SAME_PLACE_ARCSEC, read_candidates
from astroclust.catalog.decisions import SAME_DETECTION_ARCMIN
from astroclust.columns import ReadColumns, take_rows
from astroclust.science.redshifts import differ
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table

#: The redshift that sets the radius where neither side has one: 500 kpc is then 1.4 arcmin.
_TYPICAL_Z = 0.5
#: Lower redshifts count as this, about Virgo's, so that the radius stays finite.
_LOWEST_Z = 0.003
#: The largest radius for a position with no redshift of its own, which could lie in front of or
#: behind a nearby cluster.
_WIDEST_WITHOUT_Z_ARCMIN = 5.0
#: Position errors count this many times. 99% of a round Gaussian lies within.
ERROR_SIGMAS = 3.0
#: Larger errors count as this, so that one wild value cannot claim degrees of sky.
_LARGEST_ERROR_ARCMIN = 5.0
#: How many unrelated entries the errors may bring in where no redshift agrees.
_MOST_BY_CHANCE = 0.02
#: A catalog is taken to cover the sky at least this far from each entry.
_LEAST_REACH_ARCMIN = 60.0
#: The number of neighbours that give a catalog's density around an entry.
_REACH_NEIGHBOURS = 8
# The grades of a pair's redshifts, the best first.
_AGREES, _CONFLICTS, _UNCHECKED, _NONE = range(4)


@dataclass(frozen=True, kw_only=True, eq=False)
class KnownCatalog:
    name: str
    #: `name`, `ra`, `dec`, `position_err_arcsec` and `z` of at least one cluster.
    clusters: ReadColumns
    radius_kpc: float
    #: Whether position errors widen the radius; not so for a radius that the user set.
    adds_position_errors: bool
    max_dz: float


def crossmatch(
    ours: ReadColumns, catalogs: Sequence[KnownCatalog], cosmology: Cosmology
) -> dict[str, np.ndarray]:
    """The `match_*` columns of each of our rows.

    Rows have `ra`, `dec`, `position_err_arcsec` (1 sigma on each axis), `center_ra`, `center_dec`
    and `z`; all but the first two may be NaN. An entry is near if it lies within the catalog's
    radius and `ERROR_SIGMAS` times the errors of both positions, all added in quadrature.

    The counterpart is the nearest entry whose redshift agrees, else the nearest in conflict, else
    the nearest whose redshift cannot be compared. Where no catalog reaches, the status is None.
    """
    n = len(ours["ra"])
    out = {f"match_{k}": np.full(n, None, object) for k in ("status", "catalog", "name")}
    out |= {
        f"match_{k}": np.full(n, np.nan) for k in ("z", "offset_arcmin", "offset_kpc", "number")
    }
    best, compared = np.full(n, _NONE), np.full(n, "", object)
    for catalog in catalogs:
        row, entry, grade, arcmin, kpc = _counterparts(ours, catalog, cosmology)
        reached = _within_reach(ours, catalog.clusters)
        reached[row] = True
        compared[reached] += (
            np.where(compared[reached] == "", "", ", ").astype(object) + catalog.name
        )
        better = (grade < best[row]) | (
            (grade == best[row]) & (arcmin < out["match_offset_arcmin"][row])
        )
        row, entry = row[better], entry[better]
        best[row], out["match_catalog"][row] = grade[better], catalog.name
        out["match_name"][row] = catalog.clusters["name"][entry]
        out["match_number"][row] = entry
        out["match_z"][row] = catalog.clusters["z"][entry]
        out["match_offset_arcmin"][row], out["match_offset_kpc"][row] = arcmin[better], kpc[better]
    verdicts = np.array(["known", "conflict", "known", "new"], object)
    out["match_status"][compared != ""] = verdicts[best[compared != ""]]
    return out | {"compared_with": np.where(compared == "", None, compared)}  # type: ignore[call-overload]


def _counterparts(
    ours: ReadColumns, catalog: KnownCatalog, cosmology: Cosmology
) -> tuple[np.ndarray, ...]:
    """For each row that has one: the row, its best entry, the grade, and the offset."""
    theirs = catalog.clusters
    our_margin, their_margin = (_margin_arcmin(side, catalog) for side in (ours, theirs))
    scale = cosmology.kpc_per_arcmin(np.clip(ours["z"], _LOWEST_Z, 1.0))
    widest = np.where(np.isnan(scale), _WIDEST_WITHOUT_Z_ARCMIN, catalog.radius_kpc / scale)
    # Some catalogs give the gas's position, and others the central galaxy's. The optical centre
    # does not share the error of the candidate's position.
    pairs = []
    for ra, dec, own_margin in (
        (ours["ra"], ours["dec"], our_margin),
        (ours["center_ra"], ours["center_dec"], np.zeros_like(our_margin)),
    ):
        search = np.hypot(widest, np.hypot(own_margin, their_margin.max()))
        row, entry, arcmin = _pairs(ra, dec, theirs["ra"], theirs["dec"], search)
        pairs.append((row, entry, arcmin, np.hypot(own_margin[row], their_margin[entry])))
    row, entry, arcmin, margin = map(np.concatenate, zip(*pairs, strict=True))
    z, z_known = ours["z"][row], theirs["z"][entry]
    # The higher redshift gives the smaller angle, so a foreground cluster claims little sky.
    at = np.maximum(np.nan_to_num(np.fmax(z, z_known), nan=_TYPICAL_Z), _LOWEST_Z)
    radius = np.minimum(catalog.radius_kpc / cosmology.kpc_per_arcmin(at), widest[row])
    grade = np.where(differ(z, z_known, catalog.max_dz), _CONFLICTS, _AGREES)
    grade[np.isnan(z + z_known)] = _UNCHECKED
    # Among dense entries, a wide error circle holds one by chance. Only a redshift can tell.
    unsupported = np.flatnonzero((grade != _AGREES) & (margin > 0))
    margin[unsupported] = np.minimum(
        margin[unsupported], _chance_radius_arcmin(theirs, entry[unsupported])
    )
    inside = np.flatnonzero(arcmin <= np.hypot(radius, margin))
    chosen = inside[_first_of_each(row[inside], grade[inside], arcmin[inside])]
    z_offset = np.where(np.isnan(z), z_known, z)[chosen]
    kpc = arcmin[chosen] * cosmology.kpc_per_arcmin(np.where(z_offset > 0, z_offset, np.nan))
    return row[chosen], entry[chosen], grade[chosen], arcmin[chosen], kpc


def _margin_arcmin(side: ReadColumns, catalog: KnownCatalog) -> np.ndarray:
    """How far each position may lie from the true one; zero where it states no error."""
    sigma = np.minimum(np.nan_to_num(side["position_err_arcsec"]) / 60, _LARGEST_ERROR_ARCMIN)
    return np.asarray(ERROR_SIGMAS * sigma if catalog.adds_position_errors else 0 * sigma)


def _chance_radius_arcmin(theirs: ReadColumns, entry: np.ndarray) -> np.ndarray:
    """The radius that holds `_MOST_BY_CHANCE` entries, at the density around each of these."""
    if not len(entry) or len(theirs["ra"]) <= _REACH_NEIGHBOURS:
        return np.full(len(entry), np.inf)
    tree = geometry.quick_tree(geometry.unit_vectors(theirs["ra"], theirs["dec"]))
    chord, _ = tree.query(tree.data[entry], [_REACH_NEIGHBOURS + 1])
    # A chord c bounds a cap of area pi c^2.
    radians = chord[:, 0] * np.sqrt(_MOST_BY_CHANCE / _REACH_NEIGHBOURS)
    return np.asarray(60 * np.degrees(radians))


def _within_reach(ours: ReadColumns, theirs: ReadColumns) -> np.ndarray:
    """Whether a position lies among a catalog's entries, which stand in for its footprint."""
    tree = geometry.quick_tree(geometry.unit_vectors(theirs["ra"], theirs["dec"]))
    distance, nearest = tree.query(geometry.unit_vectors(ours["ra"], ours["dec"]))
    reached = distance <= geometry.chord(_LEAST_REACH_ARCMIN)
    if tree.n > _REACH_NEIGHBOURS:
        spacing, _ = tree.query(tree.data[nearest[~reached]], [_REACH_NEIGHBOURS + 1])
        reached[~reached] = distance[~reached] <= spacing[:, 0]
    return np.asarray(reached)


def same_candidate(these: ReadColumns, those: ReadColumns) -> np.ndarray:
    """For each of these rows, the one of those that is the same candidate, or -1.

    Both have `candidate`, `ra` and `dec`. A name alone proves nothing: lists reuse names.
    """
    radius = np.full(len(these["ra"]), SAME_NAME_ARCSEC / 60)
    row, other, arcmin = _pairs(these["ra"], these["dec"], those["ra"], those["dec"], radius)
    renamed = these["candidate"][row] != those["candidate"][other]
    alike = np.flatnonzero(~renamed | (60 * arcmin <= SAME_PLACE_ARCSEC))
    chosen = alike[_first_of_each(row[alike], renamed[alike], arcmin[alike])]
    index = np.full(len(radius), -1)
    index[row[chosen]] = other[chosen]
    return index


def same_detection(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> np.ndarray:
    """For each of these (ra, dec, z), the nearest of those at a like place and redshift, or -1."""
    radius = np.full(len(these[0]), SAME_DETECTION_ARCMIN)
    row, other, arcmin = _pairs(these[0], these[1], those[0], those[1], radius)
    alike = np.flatnonzero(~differ(these[2][row], those[2][other]))
    chosen = alike[_first_of_each(row[alike], arcmin[alike])]
    index = np.full(len(radius), -1)
    index[row[chosen]] = other[chosen]
    return index


def _pairs(
    ra: np.ndarray,
    dec: np.ndarray,
    to_ra: np.ndarray,
    to_dec: np.ndarray,
    radius_arcmin: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both indices and the separation of every pair within each position's own radius."""
    rows = np.flatnonzero(np.isfinite(ra + dec))
    near = geometry.quick_tree(geometry.unit_vectors(to_ra, to_dec)).query_ball_point(
        geometry.unit_vectors(ra[rows], dec[rows]), geometry.chord(radius_arcmin[rows])
    )
    row = np.repeat(rows, np.fromiter(map(len, near), int))
    other = np.fromiter(chain.from_iterable(near), int)
    return row, other, geometry.separation_arcmin(ra[row], dec[row], to_ra[other], to_dec[other])


def _first_of_each(group: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """The index of each group's least element, by the keys in turn."""
    order = np.lexsort((*keys[::-1], group))
    return np.asarray(order[np.unique(group[order], return_index=True)[1]])


def match_run(db: Database, run: runs.Run, numbers: Collection[int] | None = None) -> None:
    """Match these results of a run, by default all, afresh."""
    known.remove_matches(db, run.id, numbers)
    if catalogs := _stored_catalogs(db):
        ours = known.results_to_match(db, run.id, numbers)
        matches = crossmatch(ours, catalogs, run.cosmology)
        matches["number"] = ours["number"].astype(int)
        compared = matches["match_status"].astype(bool)
        runs.add_rows(db, run.id, {"matches": take_rows(matches, compared)})


def match_all_runs(catalog: Database) -> None:
    for run in runs.all_runs(catalog):
        match_run(catalog, run)


def match_candidates(catalog: Database) -> "Table":
    """The candidates, matched at their `z_known`. Nothing is stored."""
    from astropy.table import MaskedColumn, Table

    listed = read_candidates(catalog)
    unknown = np.full(len(listed["ra"]), np.nan)
    ours = listed | {"z": listed["z_known"], "center_ra": unknown, "center_dec": unknown}
    columns = {"candidate": listed["name"]} | {k: listed[k] for k in ("ra", "dec", "z_known")}
    columns |= crossmatch(ours, _stored_catalogs(catalog), Cosmology())
    del columns["match_number"]
    table = Table()
    for name, values in columns.items():
        if values.dtype == object:
            table[name] = MaskedColumn(values.astype(str), mask=~values.astype(bool), fill_value="")
        else:
            table[name] = np.ma.masked_invalid(values)
    return table


def _stored_catalogs(db: Database) -> list[KnownCatalog]:
    return [
        KnownCatalog(
            name=record["name"],
            clusters=known.read_clusters(db, record["name"]),
            radius_kpc=record["radius_kpc"],
            adds_position_errors=bool(record["adds_position_errors"]),
            max_dz=record["max_dz"],
        )
        for record in known.summaries(db)
    ]
