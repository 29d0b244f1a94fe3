"""The colour model that a run used."""

from astroclust.catalog import runs, surveys
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.colors.adapted import colors_of
from astroclust.colors.model import ColorModel
from astroclust.engine.tiles import SurveyStore


def color_model(run: int | None = None, *, db: CatalogPath = None) -> ColorModel | None:
    """The red-sequence model of a run, or None if its method used none or its survey is removed."""
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        survey = surveys.filled_survey(catalog, record.survey)
        if "color_model" not in record.provenance or survey is None:
            return None
        store = SurveyStore.of(db, survey)
        return colors_of(store.survey(catalog, record.cosmology, record.model_id)).model()
