"""Putting a batch of rows in the catalog, so that nothing is stored twice."""

from collections import Counter
from math import dist
from typing import Protocol

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import blocks, candidates, galaxies, imports, surveys
from astroclust.catalog.candidates import SAME_NAME_ARCSEC, SAME_PLACE_ARCSEC, read_candidates
from astroclust.catalog.rows import to_json
from astroclust.columns import ReadColumns
from astroclust.errors import AstroclustError
from astroclust.ingest.files import Batch
from astroclust.ingest.transaction import Tally
from astroclust.science.repeats import GALAXY_REACH_ARCSEC, counterparts, merge_repeats
from astroclust.sky import geometry, pixels

#: The sky is searched for repeats in pieces of about this many galaxies, to bound the memory.
_MERGED_AT_ONCE = 250_000
#: A piece gets a rim of these pixels, 7 arcmin wide.
_RIM_ORDER = 9
#: The whole list is held in memory when names are compared.
MOST_CANDIDATES = 2_000_000
#: A name that comes again up to this far away has a revised position. Beyond, it is a namesake.
_REVISED_ARCMIN = 10.0
#: A unit vector.
Point = tuple[float, ...]


class Origin(Protocol):
    """Where rows come from, for an error message."""

    @property
    def name(self) -> str: ...

    @property
    def place(self) -> str:
        """What `Batch.lines` counts."""


def position_names(ra: np.ndarray, dec: np.ndarray, decimals: int) -> np.ndarray:
    """Names such as J187.7059+12.3911."""
    name = f"J{{:0{decimals + 4}.{decimals}f}}{{:+0{decimals + 4}.{decimals}f}}".format
    return np.array(list(map(name, ra.tolist(), dec.tolist())), object)


def galaxy_ids(columns: ReadColumns) -> np.ndarray:
    """The galaxies' own ids, and a name from its position for each that has none."""
    ra, dec = columns["ra"], columns["dec"]
    ids = np.array(columns.get("id", np.full(len(ra), "")), object)
    unnamed = ids == ""
    ids[unnamed] = position_names(ra[unnamed], dec[unnamed], 6)
    return ids


def store_galaxy_rows(
    db: Database, survey: str, import_id: int, batch: Batch, reading: Origin, tally: Tally
) -> None:
    """Add new galaxies. One stored earlier, under its id or at its position, is updated.

    `merge_galaxy_rows` must follow the last batch.
    """
    ra, dec = batch.columns["ra"].copy(), batch.columns["dec"].copy()
    columns = batch.columns | {"ra": ra, "dec": dec}
    ids = galaxy_ids(columns)
    healpix = pixels.pixel_of(ra, dec)
    cells = pixels.coarsen(healpix, pixels.INDEX_ORDER, pixels.CELL_ORDER)
    seen = np.flatnonzero(np.isin(cells, surveys.cells_of(db, survey)))
    if len(seen):
        ranges = pixels.ranges_near(ra[seen], dec[seen], GALAXY_REACH_ARCSEC / 60)
        stored = galaxies.read_galaxies(
            db, survey, ["id", "ra", "dec"], ranges, before_import=import_id
        )
        twin = counterparts({"ra": ra[seen], "dec": dec[seen]}, stored)
        rows, twin = seen[twin >= 0], twin[twin >= 0]
        # A row that bears the id of a stored galaxy nearby is that galaxy.
        by_place = ~np.isin(ids[rows].astype(str), stored["id"].astype(str))
        for name, values in (("id", ids), ("ra", ra), ("dec", dec)):
            values[rows[by_place]] = stored[name][twin[by_place]]
    try:
        added, updated = galaxies.store_galaxies(
            db, survey, import_id, columns | {"id": ids, "healpix": healpix}
        )
    except galaxies.IdClashError as clash:
        raise AstroclustError(
            f"{reading.name}, {reading.place} {batch.lines[clash.row]}: the id {ids[clash.row]} "
            f"is also that of a galaxy of {survey} at another position. If ids are not unique, "
            "--column id=none names the galaxies by position."
        ) from None
    tally.added += added
    tally.updated += updated
    if added:
        tally.cells.update(np.unique(cells).tolist())
    tally.skipped["already stored, under the same id or position"] += len(ids) - added - updated


def merge_galaxy_rows(db: Database, name: str, import_id: int, tally: Tally) -> None:
    """Merge the galaxies that the batches stored so far have listed twice under other ids.

    This follows the storing, so that it finds them however far apart they lie in the input.
    """
    if not tally.cells:
        return
    cells = np.array(sorted(tally.cells))
    tally.cells.clear()
    was_empty = not len(surveys.cells_of(db, name))
    blocks.catch_up(db)
    survey = surveys.all_surveys(db)[name]
    n_galaxies = survey.n_galaxies * len(cells) // len(surveys.cells_of(db, name))
    for piece in filter(len, np.array_split(cells, 1 + n_galaxies // _MERGED_AT_ONCE)):
        # A pair may straddle the edge of a piece.
        inside = pixels.children(piece, pixels.CELL_ORDER, _RIM_ORDER)
        ranges = pixels.index_ranges(pixels.with_neighbours(inside, _RIM_ORDER), _RIM_ORDER)
        near = blocks.read_galaxies(db, survey, ranges)
        found = {column: near[column] for column in survey.columns}
        settled = None
        if not was_empty:
            earlier = galaxies.ids_before(db, name, import_id, ranges)
            settled = np.array([each in earlier for each in np.asarray(found["id"])], bool)
        filled, kept_as = merge_repeats(
            found,
            velocity_list=survey.kind == "velocities",
            settled=settled,
        )
        repeats = kept_as != np.arange(len(kept_as))
        takers = np.unique(kept_as[repeats])
        if gained := [column for column in found if filled[column] is not found[column]]:
            with imports.keeping_replaced(db, "galaxies", import_id):
                values = {k: np.asarray(filled[k][takers]) for k in ("id", *gained)}
                galaxies.update_by_id(db, name, values)
        merged = galaxies.delete_by_id(db, name, np.asarray(found["id"][repeats]))
        tally.added -= merged
        tally.merged += merged


class CandidateIndex:
    """The stored candidates by name and by position, kept up to date through an import."""

    def __init__(self, db: Database) -> None:
        self.places: dict[str, Point] = {}
        self._numbered: dict[tuple[str, Point], str] = {}
        self._last_number: Counter[str] = Counter()
        self._names, self._points = np.empty(0, object), np.empty((0, 3))
        stored = read_candidates(db)
        self.add(dict(zip(stored["name"], _points(stored["ra"], stored["dec"]), strict=True)))

    def add(self, places: dict[str, Point]) -> None:
        """Take note of candidates that have been stored."""
        self.places |= places
        for name in (name for name in places if " #" in name):
            self._numbered[name.rpartition(" #")[0], _rounded(places[name])] = name
        self._names = np.append(self._names, np.array(list(places), object))
        self._points = np.vstack([self._points, np.reshape(list(places.values()), (-1, 3))])

    def names_at(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The name of the candidate at each position, or ""."""
        if not self.places:
            return np.full(len(ra), "", object)
        _, row = geometry.quick_tree(self._points).query(
            geometry.unit_vectors(ra, dec),
            distance_upper_bound=float(geometry.chord(SAME_PLACE_ARCSEC / 60)),
        )
        return np.append(self._names, "")[row]

    def distinct_names(
        self, names: np.ndarray, ra: np.ndarray, dec: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Point]]:
        """The name of each row's candidate, and the places of those that are new."""
        limit = float(geometry.chord(SAME_NAME_ARCSEC / 60))
        new: dict[str, Point] = {}
        final = []
        for name, point in zip(names, _points(ra, dec), strict=True):
            chosen = name
            if dist(self.places.get(name) or new.setdefault(name, point), point) > limit:
                chosen = self._numbered.get((name, _rounded(point)), "")
                while not chosen:
                    self._last_number[name] += 1
                    trial = f"{name} #{self._last_number[name] + 1}"
                    if trial not in self.places and trial not in new:
                        chosen = self._numbered[name, _rounded(point)] = trial
                        new[trial] = point
            final.append(chosen)
        return np.array(final, object), new


def _points(ra: np.ndarray, dec: np.ndarray) -> list[Point]:
    return list(zip(*geometry.unit_vectors(ra, dec).T.tolist(), strict=True))


def _rounded(point: Point) -> Point:
    return tuple(round(value, 9) for value in point)


def store_candidate_rows(
    db: Database,
    import_id: int,
    batch: Batch,
    stored: CandidateIndex,
    tally: Tally,
    *,
    file: Origin | None = None,
) -> None:
    """Add new candidates. A name that is taken by one elsewhere on the sky gets a number.

    A user's `file` may be a revision of a stored list, so its rows must not double that list's.
    """
    columns = dict(batch.columns)
    ra, dec = columns["ra"], columns["dec"]
    if len(stored.places) + len(ra) > MOST_CANDIDATES:
        raise AstroclustError(
            f"A catalog holds at most {MOST_CANDIDATES:,} candidates. If these are galaxies, "
            "use `astroclust import galaxies`."
        )
    names = np.array(columns.get("name", np.full(len(ra), "")), object)
    unnamed = names == ""
    twins = stored.names_at(ra, dec)
    twin = twins[unnamed]
    names[unnamed] = np.where(twin != "", twin, position_names(ra[unnamed], dec[unnamed], 4))
    if file:
        names = _stored_names(names, twins, stored, tally)
    final, new = stored.distinct_names(names, ra, dec)
    if file:
        _refuse_moved(names, final, batch, stored, file)
    if renamed := final[final != names].tolist():
        tally.notes.append(
            f"{len(renamed):,} names are taken by a candidate elsewhere on the sky and got a "
            f"number, as in {renamed[0]!r}."
        )
    columns["extra"] = extra_json(batch)
    # Of rows that repeat a candidate, the first counts.
    first = np.sort(np.unique(final, return_index=True)[1])
    rows = {key: values[first] for key, values in (columns | {"name": final}).items()}
    changed = candidates.store_candidates(db, import_id, rows)
    stored.add(new)
    tally.added += len(new)
    tally.updated += changed - len(new)
    tally.skipped["already stored, under the same name and position"] += len(final) - changed


def extra_json(batch: Batch) -> np.ndarray:
    """Each row's columns that are kept as they came, as a JSON object."""
    if not batch.extra:
        return np.full(len(batch.lines), "{}", object)
    rows = zip(*(np.ma.asarray(values).tolist() for values in batch.extra.values()), strict=True)
    return np.array([to_json(dict(zip(batch.extra, row, strict=True))) for row in rows], object)


def _stored_names(
    names: np.ndarray, twins: np.ndarray, stored: CandidateIndex, tally: Tally
) -> np.ndarray:
    """A new name at the position of a stored candidate that the file does not name is its alias."""
    known, listed = stored.places, set(names)
    aliases = [
        row
        for row in np.flatnonzero(twins != "")
        if names[row] not in known and twins[row] not in listed
    ]
    if aliases:
        tally.notes.append(
            f"{len(aliases):,} rows are stored candidates under other names, which they keep: "
            f"{names[aliases[0]]!r} is {twins[aliases[0]]!r}."
        )
    names = names.copy()
    names[aliases] = twins[aliases]
    return names


def _refuse_moved(
    names: np.ndarray, final: np.ndarray, batch: Batch, stored: CandidateIndex, file: Origin
) -> None:
    """Earlier results rest on a candidate's position, so it can be neither moved nor doubled."""
    known, listed = stored.places, set(final)
    rows = [
        row
        for row in np.flatnonzero(final != names)
        if names[row] in known and names[row] not in listed and final[row] not in known
    ]
    old = np.reshape([known[name] for name in names[rows]], (-1, 3))
    new = geometry.unit_vectors(batch.columns["ra"][rows], batch.columns["dec"][rows])
    moved = geometry.chord_to_arcmin(np.linalg.norm(new - old, axis=1))
    for k in np.flatnonzero(moved < _REVISED_ARCMIN)[:1]:
        raise AstroclustError(
            f"{file.name}, {file.place} {batch.lines[rows[k]]}: {names[rows[k]]!r} is stored "
            f"{60 * moved[k]:.0f} arcsec from here. Import revised positions into a new catalog "
            "with --db, or give the row another name if it is another candidate."
        )
