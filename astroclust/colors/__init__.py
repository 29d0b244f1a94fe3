"""The red sequence of a set of filters: the colours of cluster galaxies at each redshift."""

from astroclust.colors.model import (
    MOST_BANDS,
    REDSHIFTS,
    STUDENT_T_DOF,
    ColorModel,
    at_redshift,
    model_of,
    shipped_model,
)
from astroclust.photometry import own_photo_z

__all__ = [
    "MOST_BANDS",
    "REDSHIFTS",
    "STUDENT_T_DOF",
    "ColorModel",
    "at_redshift",
    "model_of",
    "own_photo_z",
    "shipped_model",
]
