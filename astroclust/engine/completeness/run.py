"""Injecting clusters into a run's survey, and storing what its method makes of them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from astroclust import defaults
from astroclust.catalog import runs, surveys
from astroclust.catalog.database import open_catalog, writing
from astroclust.catalog.runs import read_null_sample
from astroclust.colors import REDSHIFTS, ColorModel, with_total_band
from astroclust.columns import Columns, take_rows
from astroclust.engine.completeness.injections import Injector, measure_injections
from astroclust.engine.completeness.search_tables import SearchedSky
from astroclust.engine.completeness.selection import judge_injections
from astroclust.engine.driver import resumable_jobs
from astroclust.engine.observing import Observing
from astroclust.engine.record import RunOptions, Setup, keep_fits
from astroclust.engine.search_run import require_same_scores
from astroclust.engine.spot_check import SpotCheck
from astroclust.errors import AstroclustError, UsageError
from astroclust.registry import blaming, make_method
from astroclust.simulation.injected import radius_arcmin
from astroclust.sky.cosmology import Cosmology

_RICHNESSES = (5, 7, 10, 14, 20, 30, 50, 100)
_LARGEST_RICHNESS = 500
_Z_STEP = 0.1
# The default redshifts end where m* is this many mag beyond the survey's faintest galaxies.
_LAST_M_STAR_MAG = 1.0
_USUAL_COUNT = 10_000
# A search is repeated on copies of the sky with this many clusters in each, which then seldom
# overlap. So many copies cost about twice the search, which is itself done twice.
_BLIND_PER_DEG2 = 50
_USUAL_COPIES = 4
_FEWEST_A_CELL = 4


@dataclass(frozen=True)
class Grid:
    """What to inject. What is not given is chosen to suit the survey."""

    count: int | None
    richnesses: Sequence[float]
    redshifts: Sequence[float]
    miscentered_share: float
    seed: int

    def __post_init__(self) -> None:
        if not all(2 <= each <= _LARGEST_RICHNESS and each % 1 == 0 for each in self.richnesses):
            raise UsageError(f"A richness must be a whole number from 2 to {_LARGEST_RICHNESS}.")
        if not all(REDSHIFTS[0] <= z <= REDSHIFTS[-1] for z in self.redshifts):
            raise UsageError(f"A redshift must be from {REDSHIFTS[0]:g} to {REDSHIFTS[-1]:g}.")
        if not 0 <= self.miscentered_share <= 1:
            raise UsageError("The miscentred share must be from 0 to 1.")


def inject(run: runs.Run, found: Columns, options: RunOptions, setup: Setup, grid: Grid) -> None:
    """Measure the injections and store them. The first four are what `set_up_again` gives."""
    model = _red_sequence(run, options, setup)
    observing = Observing.of(setup.survey.sample().columns, model)
    z, richness = _cells(grid, observing, blind=run.kind.is_blind)
    record = {
        "seed": grid.seed,
        "color_model": model.name,
        "color_model_hash": model.fingerprint(),
        "miscentered_share": grid.miscentered_share,
    }
    rng, tables, copies = np.random.default_rng(grid.seed), {}, None
    with resumable_jobs(setup, options, (record, grid)) as runner:
        if run.kind.is_blind:
            require_same_scores(setup.task, run.id, found, runner)
            sky = SearchedSky.measure(setup.task, runner)
            tables["searched_sky"] = asdict(sky)
            a_copy = math.ceil(_BLIND_PER_DEG2 * sky.area_deg2.sum())
            count = grid.count or max(_USUAL_COPIES * a_copy, _FEWEST_A_CELL * z.size)
            places = sky.draw(rng, count) | {"position_err_arcsec": np.zeros(count)}
            copies = math.ceil(count / a_copy)
            del places["z_complete"]
        else:
            SpotCheck.of(run, found).measure_and_check(setup.task, options.scheduler)
            count = grid.count or _USUAL_COUNT
            places = _at_randoms(rng, run, options, count)
        clusters = places | _clusters(count, z, richness, run.cosmology)
        injector = Injector(setup.task, observing, grid.miscentered_share, grid.seed, copies)
        tables["injections"] = clusters | measure_injections(injector, clusters, runner)
        with open_catalog(options.db) as catalog, writing(catalog):
            # Another command may have deleted the run meanwhile.
            runs.find_run(catalog, run.id)
            keep_fits(catalog, setup)
            runs.replace_injections(catalog, run.id, record | {"n_injections": count}, tables)
            judge_injections(catalog, run.id)


def _red_sequence(run: runs.Run, options: RunOptions, setup: Setup) -> ColorModel:
    """That of the run's method or, if it has none, the default method's for this survey."""
    name, method = make_method(options.method, run.parameters, run.command)
    with blaming(name):
        model = method.red_sequence(setup.survey)
    if model is None:
        name, method = make_method(defaults.CLUSTER_METHOD, None, run.command)
        with open_catalog(options.db) as catalog:
            trained = surveys.read_model(
                catalog, surveys.latest_model_id(catalog, run.survey, name)
            )
        try:
            model = method.red_sequence(replace(setup.survey, trained_model=trained))
        except AstroclustError as error:
            raise AstroclustError(f"Injected clusters need a red sequence. {error}") from error
    if not isinstance(model, ColorModel):
        raise AstroclustError(f"The red_sequence of the method {name!r} is not a ColorModel.")
    return with_total_band(model.for_bands(setup.survey.bands), setup.survey)


def _at_randoms(
    rng: np.random.Generator, run: runs.Run, options: RunOptions, count: int
) -> Columns:
    """The run's random positions have data, and have the list's position errors."""
    with open_catalog(options.db) as catalog:
        randoms = read_null_sample(catalog, run, ["ra", "dec", "position_err_arcsec", "depth_mag"])
    n_randoms = len(randoms["ra"])
    return take_rows(randoms, rng.permutation(max(count, n_randoms))[:count] % n_randoms)


def _cells(grid: Grid, observing: Observing, *, blind: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of redshift and richness. With no source to point the way, less can be seen."""
    steps = np.round(np.arange(_Z_STEP, REDSHIFTS[-1] + 1e-6, _Z_STEP), 6)
    last_mag = observing.faintest_mag + (0 if blind else _LAST_M_STAR_MAG)
    z, richness = np.meshgrid(
        np.unique(grid.redshifts or steps[: max(1, sum(observing.model.m_star(steps) < last_mag))]),
        np.unique(grid.richnesses or _RICHNESSES).astype(float),
    )
    if grid.count and grid.count < z.size:
        raise UsageError(f"These redshifts and richnesses need {z.size:,} injections or more.")
    return z.ravel(), richness.ravel()


def _clusters(count: int, z: np.ndarray, richness: np.ndarray, cosmology: Cosmology) -> Columns:
    # Clusters that are large on the sky are costly and seldom missed, so fewer are injected.
    weight = np.cumsum(1 / radius_arcmin(z, richness, cosmology))
    counts = 1 + np.diff(np.rint((count - z.size) * weight / weight[-1]), prepend=0).astype(int)
    return {
        "number": np.arange(count),
        "z_true": np.repeat(z, counts),
        "richness_true": np.repeat(richness, counts),
    }
