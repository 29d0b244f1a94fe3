"""A list of galaxies for spectroscopic follow-up."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import Table

from astroclust.catalog import runs, surveys
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.staleness import later_inputs
from astroclust.column_table import TARGETS, describe
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.engine.results import read_clusters, read_memberships, read_results
from astroclust.engine.tiles import SurveyStore, own_spectra
from astroclust.errors import AstroclustError, UsageError
from astroclust.photometry import brightness
from astroclust.reviews.sample import find_detection
from astroclust.science.columns import numbers, texts
from astroclust.science.repeats import MATCH_ARCSEC, close_pairs
from astroclust.sky import geometry, pixels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Wider than any fibre positioner needs, so a larger value is a slip.
_LARGEST_SEPARATION_ARCSEC = 600.0
_MATCH_ARCMIN = MATCH_ARCSEC / 60


def targets(
    run: int | None = None,
    *,
    candidates: Sequence[str] | str = (),
    mag_limit: float | None = None,
    min_separation_arcsec: float = 0.0,
    min_probability: float = 0.2,
    per_cluster: int | None = None,
    unconfirmed: bool = False,
    sexagesimal: bool = False,
    db: CatalogPath = None,
) -> Table:
    """List galaxies without a spectrum: each cluster's central one first, then by probability.

    Parameters
    ----------
    run : int, optional
        The run's number. The default is the view `clusters`, or a latest run that is not on the
        candidates.
    candidates : str or sequence of str, optional
        The clusters' names. The default is all that are confirmed or unjudged.
    mag_limit : float, optional
        The faintest magnitude, in the band that `meta["mag"]` names.
    min_separation_arcsec : float, optional
        The least distance between two targets, also of different clusters.
    min_probability : float, optional
        The least membership probability. It does not apply to central galaxies.
    per_cluster : int, optional
        The most targets for each cluster.
    unconfirmed : bool, optional
        Whether the default clusters include the unconfirmed ones.
    sexagesimal : bool, optional
        Whether to add `ra_hms` and `dec_dms`, such as "12:34:56.789" and "+01:23:45.67".

    Returns
    -------
    astropy.table.Table
        One row for each galaxy, which is listed once. `meta["skipped"]` says how many were left
        out, and why. `meta["notes"]` says if the run is stale.
    """
    if mag_limit is not None and not 0 < mag_limit < 60:
        raise UsageError("The magnitude limit lies between 0 and 60.")
    if not 0 <= min_separation_arcsec <= _LARGEST_SEPARATION_ARCSEC:
        raise UsageError(f"The least separation is 0 to {_LARGEST_SEPARATION_ARCSEC:g} arcsec.")
    if not 0 <= min_probability <= 1:
        raise UsageError("The least probability is 0 to 1.")
    if per_cluster is not None and per_cluster < 1:
        raise UsageError("The number of targets for each cluster is at least 1.")
    candidates = [candidates] if isinstance(candidates, str) else list(map(str, candidates))
    with open_catalog(db) as catalog:
        chosen = runs.chosen_runs(catalog, run) or [runs.find_run(catalog)]
        clusters = read_clusters(catalog) if chosen[1:] else read_results(chosen[0].id, db=db)
        notes = [note for each in chosen for note in later_inputs(catalog, each)]
        stored = surveys.all_surveys(catalog)
        names = texts(clusters, "candidate")
        for name in set(candidates) - set(names):
            find_detection(catalog, chosen[0], name)
    wanted = ["confirmed", "unjudged", *["unconfirmed"] * unconfirmed]
    clusters["place"] = np.arange(len(clusters))
    is_wanted = np.isin(names, candidates) if candidates else np.isin(clusters["status"], wanted)
    parts: list[Columns] = []
    bands = []
    for each in chosen:
        its = clusters[is_wanted & (numbers(clusters, "run_id") == each.id)]
        if parts and not len(its):
            continue
        store = SurveyStore.of(db, stored[each.survey])
        bands.append(brightness(dict.fromkeys(store.record.columns)))
        if mag_limit is not None and bands[-1] is None:
            raise AstroclustError(
                f"The galaxies of {each.survey} have no magnitudes to put a limit on."
            )
        part = _ranked(its, read_memberships(each.id, db=db), store, bands[-1], min_probability)
        part["observed"] = _have_spectra(part, store)
        by_number = np.argsort(its["number"])
        row = by_number[np.searchsorted(its["number"], part.pop("number"), sorter=by_number)]
        parts.append(part | {"cluster": its["place"].value[row]})
    rows = concatenate(parts)
    rows = take_rows(rows, _best_first(rows))
    observed = rows["observed"]
    faint = np.zeros(len(observed), bool) if mag_limit is None else ~(rows["mag"] <= mag_limit)
    usable = np.flatnonzero(~observed & ~faint)
    kept = usable[well_spaced(rows["ra"][usable], rows["dec"][usable], min_separation_arcsec)]
    skipped = {
        "have a spectrum": int(observed.sum()),
        "are too faint": int((faint & ~observed).sum()),
        "are too close to another": len(usable) - len(kept),
    }
    left_out = [f"{count:,} {reason}" for reason, count in skipped.items() if count]
    rows = take_rows(rows, kept[np.argsort(rows["cluster"][kept], kind="stable")])
    cluster = rows["cluster"]
    priority = np.arange(len(cluster)) - np.searchsorted(cluster, cluster) + 1
    table = Table(
        {
            "candidate": names[cluster],
            "priority": priority,
            "galaxy": rows["galaxy"].astype(str),
            "ra": rows["ra"],
            "dec": rows["dec"],
            "mag": np.ma.masked_invalid(rows["mag"]),
            "probability": np.ma.masked_invalid(rows["probability"]),
            "is_central": rows["is_central"].astype(int),
            "separation_arcmin": geometry.separation_arcmin(
                rows["ra"], rows["dec"], *(numbers(clusters, k)[cluster] for k in ("ra", "dec"))
            ),
            "z_cluster": np.ma.masked_invalid(numbers(clusters, "z_best")[cluster]),
        },
        meta={"run": chosen[0].id, "survey": chosen[0].survey, "skipped": left_out, "notes": notes},
    )
    table.meta["mag"] = " or ".join(dict.fromkeys(filter(None, bands)))
    if chosen[1:]:
        table.meta["runs"] = [each.id for each in chosen]
    if per_cluster is not None:
        table = table[priority <= per_cluster]
    if sexagesimal:
        positions = geometry.sexagesimal(table["ra"].value, table["dec"].value)
        after = table.colnames.index("dec") + 1
        table.add_columns(positions, [after, after], names=["ra_hms", "dec_dms"])
    return describe(table, TARGETS)


def finding_charts(targets: Table, *, db: CatalogPath = None) -> dict[str, "Figure"]:
    """Draw each cluster's targets, numbered by priority, on its image or among its galaxies.

    Parameters
    ----------
    targets : astropy.table.Table
        What `targets` gave, or some of its rows.

    Returns
    -------
    dict of matplotlib.figure.Figure
        An A4 page for each cluster, by its name.
    """
    from astroclust.report.charts import charts

    if "run" not in targets.meta:
        raise UsageError("Finding charts need the table that `targets` gave, with its `meta`.")
    with open_catalog(db) as catalog:
        return {result["candidate"]: chart for result, chart in charts(catalog, targets, db)}


def _ranked(
    clusters: Table, members: Table, store: SurveyStore, band: str | None, least: float
) -> Columns:
    """Each galaxy once, with its best claim."""
    rows = {k: numbers(members, k) for k in ("number", "ra", "dec", "mag", "probability")}
    rows["galaxy"] = texts(members, "galaxy").astype(object)
    centrals = _centrals(clusters, store, band)
    listed = np.isin(rows["number"], clusters["number"])
    rows = {name: values[listed] for name, values in rows.items()}
    central_of = np.full(np.max(clusters["number"], initial=0) + 1, "", object)
    central_of[centrals["number"].astype(int)] = centrals["galaxy"]
    rows["is_central"] = rows["galaxy"] == central_of[rows["number"].astype(int)]
    # A centre that was moved by hand can be a galaxy that the method did not list.
    unlisted = ~np.isin(centrals["number"], rows["number"][rows["is_central"]])
    rows = concatenate([rows, {name: values[unlisted] for name, values in centrals.items()}])
    order = _best_first(rows)
    order = order[(rows["is_central"] | (rows["probability"] >= least))[order]]
    first = np.sort(np.unique(rows["galaxy"][order].astype(str), return_index=True)[1])
    return {name: values[order[first]] for name, values in rows.items()}


def _best_first(rows: Columns) -> np.ndarray:
    """Centrals, then the likeliest, then the brightest."""
    return np.lexsort((rows["mag"], -rows["probability"], ~rows["is_central"]))


def _centrals(clusters: Table, store: SurveyStore, band: str | None) -> Columns:
    """The galaxy at each cluster's centre, where there is one."""
    ra, dec, number = (numbers(clusters, k) for k in ("center_ra", "center_dec", "number"))
    ra, dec, number = (values[np.isfinite(ra)] for values in (ra, dec, number))
    near, _ = store.read(pixels.ranges_near(ra, dec, _MATCH_ARCMIN))
    index = geometry.nearest_within(ra, dec, near["ra"], near["dec"], _MATCH_ARCMIN)
    number, index = number[index >= 0], index[index >= 0]
    return {
        "number": number,
        "galaxy": near["id"][index],
        "is_central": np.ones(len(index), bool),
        **{name: near[name][index] for name in ("ra", "dec")},
        **({"mag": near[band][index]} if band else {}),
    }


def _have_spectra(rows: Columns, store: SurveyStore) -> np.ndarray:
    """By the catalog as it is now, so that spectra imported since the run count."""
    near, imported = store.read(pixels.ranges_near(rows["ra"], rows["dec"], 2 * _MATCH_ARCMIN))
    spectra = concatenate([own_spectra(near), imported])
    index = geometry.nearest_within(
        spectra["ra"], spectra["dec"], near["ra"], near["dec"], _MATCH_ARCMIN
    )
    return np.isin(rows["galaxy"].astype(str), near["id"][index[index >= 0]].astype(str))


def well_spaced(ra: np.ndarray, dec: np.ndarray, separation_arcsec: float) -> np.ndarray:
    """Which positions to keep: in order, each that is clear of those kept before it."""
    earlier, later = close_pairs(ra, dec, separation_arcsec)
    keep = np.ones(len(ra), bool)
    while len(earlier):
        # A position with no earlier rival left is certain, and takes out its later ones.
        certain = ~np.isin(earlier, later)
        keep[later[certain]] = False
        contested = keep[earlier] & keep[later]
        earlier, later = earlier[contested], later[contested]
    return keep
