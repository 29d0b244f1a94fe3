"""The red sequence of a set of filters: the colours of cluster galaxies at each redshift."""

from astroclust.colors.model import (
    MOST_BANDS,
    STUDENT_T_DOF,
    ColorModel,
    shipped_model,
    star_forming_tracks,
)
from astroclust.colors.redshifts import REDSHIFTS, at_redshift
from astroclust.colors.survey_bands import (
    bands_left_out,
    describe_bands,
    filters_like,
    model_of,
    with_total_band,
)
from astroclust.photometry import own_photo_z

__all__ = [
    "MOST_BANDS",
    "REDSHIFTS",
    "STUDENT_T_DOF",
    "ColorModel",
    "at_redshift",
    "bands_left_out",
    "describe_bands",
    "filters_like",
    "model_of",
    "own_photo_z",
    "shipped_model",
    "star_forming_tracks",
    "with_total_band",
]
