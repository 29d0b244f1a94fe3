"""Merging the galaxies that an import has listed twice under other ids."""

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import blocks, galaxies, replaced, surveys
from astroclust.science.repeats import close_pairs, merge_repeats, reach_arcsec
from astroclust.sky import pixels

#: The sky is searched in pieces of about this many galaxies, to bound the memory. Our own choice.
_GALAXIES_AT_ONCE = 250_000


def merge_new_galaxies(db: Database, name: str, import_id: int, cells: np.ndarray) -> int:
    """Merge the repeats that an import has added in these sorted cells, and say how many.

    This follows the storing, so that it finds them however far apart they lie in the input.
    """
    blocks.catch_up(db)
    survey = surveys.all_surveys(db)[name]
    velocity_list = survey.kind == "velocities"
    n_pieces = 1 + survey.n_galaxies * len(cells) // (
        _GALAXIES_AT_ONCE * max(len(surveys.cells_of(db, name)), 1)
    )
    merged = 0
    for piece in filter(len, np.array_split(cells, n_pieces)):
        ranges = _with_rim(piece)
        near = blocks.read_galaxies(db, survey, ranges)
        rows = np.unique(close_pairs(near["ra"], near["dec"], reach_arcsec(velocity_list)))
        if not len(rows):
            continue
        found = {column: np.asarray(near[column][rows]) for column in survey.columns}
        earlier = galaxies.ids_before(db, name, import_id, ranges)
        settled = np.array([each in earlier for each in found["id"]])
        filled, kept_as = merge_repeats(found, velocity_list=velocity_list, settled=settled)
        repeats = kept_as != np.arange(len(kept_as))
        takers = np.unique(kept_as[repeats])
        if gained := [column for column in found if filled[column] is not found[column]]:
            with replaced.remembering(db, "galaxies", import_id):
                galaxies.update_by_id(db, name, {k: filled[k][takers] for k in ("id", *gained)})
        galaxies.delete_by_id(db, name, found["id"][repeats])
        merged += int(repeats.sum())
    return merged


def _with_rim(cells: np.ndarray) -> np.ndarray:
    """Index ranges of the cells and their neighbours, since a pair may straddle an edge."""
    return pixels.index_ranges(pixels.with_neighbours(cells, pixels.CELL_ORDER), pixels.CELL_ORDER)
