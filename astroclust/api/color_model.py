"""The red sequence that a run used."""

import logging

from astroclust.catalog import runs, surveys
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.colors import ColorModel
from astroclust.engine.tiles import SurveyStore
from astroclust.errors import AstroclustError
from astroclust.registry import blaming, make_method
from astroclust.run_kinds import RUN_KINDS
from astroclust.workers import limit_linear_algebra


def color_model(run: int | None = None, *, db: CatalogPath = None) -> ColorModel | None:
    """The red-sequence model of a run, as its method's `red_sequence` gives it.

    Returns
    -------
    ColorModel or None
        None if the method uses no red sequence or the survey has been removed. Also None, with
        a logged warning, if the method is no longer installed or fails.
    """
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        filled = surveys.filled_survey(catalog, record.survey)
        if filled is None:
            return None
        survey = SurveyStore.of(db, filled).survey(catalog, record.cosmology, record.model_id)
    command = RUN_KINDS[record.command].method_command
    try:
        name, method = make_method(record.method, record.parameters, command)
        # As in the run. More threads would round the colours otherwise, and miss its stored fit.
        with blaming(name), limit_linear_algebra():
            model = method.red_sequence(survey)
            if not isinstance(model, ColorModel | None):
                raise AstroclustError(f"red_sequence gave {type(model).__name__}, not a ColorModel")
    except AstroclustError as error:
        logging.getLogger("astroclust").warning("Run %d has no red sequence. %s", record.id, error)
        return None
    return model
