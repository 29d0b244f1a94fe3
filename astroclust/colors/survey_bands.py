"""Which of a survey's bands its model uses, and in which band its total magnitudes are."""

from dataclasses import replace

import numpy as np

from astroclust.colors.model import MOST_BANDS, ColorModel, model_from_curves
from astroclust.columns import ReadColumns, concatenate, take_rows
from astroclust.errors import AstroclustError
from astroclust.photometry import FILTERS, Filters, filters_named
from astroclust.sky.limits import cut_column
from astroclust.survey import Survey

# Total magnitudes that are fainter than a band's by this much cannot be of that band.
_FAINTER_TOTAL_MAG = 0.15
# They are of another band than the reference if they scatter about it by less than this share.
_CLOSER_SCATTER = 0.5
_FEWEST_GALAXIES = 10
# So many galaxies show where the counts end.
_FEWEST_FOR_A_CUT = 500


def model_of(survey: Survey) -> ColorModel:
    """The model of a survey's filters, in the bands that the survey has.

    Raises
    ------
    AstroclustError
        If the filters are not known, or too few or too many of their bands have magnitudes.
    """
    filters = survey.filters
    if filters is None:
        raise AstroclustError(
            f"The filters of the survey {survey.name!r} are not known, so it has no colour model. "
            "Import the galaxies again with --filter BAND=CURVE for each band, or with --filters "
            f"{'|'.join(preset.name for preset in FILTERS)}; or fit one with `astroclust train`."
        )
    known = [band for band in filters.bands if band not in filters.left_out]
    bands = [band for band in known if band in survey.bands]
    if len(bands) < 2:
        raise AstroclustError(
            f"Colours need magnitudes in two or more of the bands {', '.join(known)}, and the "
            f"galaxies have {', '.join(survey.bands) or 'none'}. Check how `import` read the "
            "columns, and give any other band's curve with --filter BAND=CURVE."
        )
    if len(bands) > MOST_BANDS:
        raise AstroclustError(
            f"The survey {survey.name!r} has {len(bands)} bands with curves, and a model takes up "
            f"to {MOST_BANDS}. Import it afresh, with --column mag_BAND=none for the least useful."
        )
    model = model_from_curves(filters, bands)
    cut = "" if "mag_total" in survey.columns else _cut_band(survey, model.bands)
    # A catalog is chosen in a redder band to reach clusters that are dim in the usual one.
    if cut in model.bands[model.bands.index(model.reference_band) + 1 :]:
        model = model_from_curves(replace(filters, total_band=cut), bands)
    return with_total_band(model, survey)


def _cut_band(survey: Survey, bands: tuple[str, ...]) -> str:
    """The band that the catalog was cut in, or "" if it has too few galaxies to tell."""
    key = f"cut band of {','.join(bands)}"
    if key not in survey.cache:
        parts = [take_rows(patch.tile.columns, patch.own) for patch in survey.sample().patches]
        mags = {k: v for k, v in concatenate(parts).items() if k.removeprefix("mag_") in bands}
        enough = any(np.isfinite(mag).sum() >= _FEWEST_FOR_A_CUT for mag in mags.values())
        survey.cache[key] = cut_column(mags).removeprefix("mag_") if enough else ""
    return str(survey.cache[key])


def filters_like(bands: tuple[str, ...]) -> Filters:
    """The preset that is likeliest to be near unknown filters with these names."""
    return filters_named("sdss" if "u" in bands else "decam" if "i" not in bands else "ps1")


def with_total_band(model: ColorModel, survey: Survey) -> ColorModel:
    """The model, knowing the band of `mag_total`. That is settled once, and kept in the catalog."""
    if model.total_band or "mag_total" not in survey.columns:
        return model
    key = f"total band {model.reference_band} of {','.join(model.bands)}"
    if key not in survey.cache:
        survey.cache[key] = _total_band(survey.sample().columns, model)
    return replace(model, total_band=survey.cache[key])


def _total_band(columns: ReadColumns, model: ColorModel) -> str:
    """A total follows its own band closely, and is never much fainter than that band's aperture."""
    medians, scatters = {}, {}
    for band in model.bands:
        gap = columns["mag_total"] - columns[f"mag_{band}"]
        gap = gap[np.isfinite(gap)]
        if len(gap) >= _FEWEST_GALAXIES:
            medians[band] = np.median(gap)
            scatters[band] = np.median(np.abs(gap - medians[band]))
    usual = model.reference_band
    if usual not in medians:
        return usual
    closest = min(scatters, key=scatters.__getitem__)
    if scatters[closest] < _CLOSER_SCATTER * scatters[usual]:
        return closest
    if medians[usual] > _FAINTER_TOTAL_MAG:
        return min(medians, key=lambda band: abs(medians[band]))
    return usual


def bands_left_out(survey: Survey, model: ColorModel) -> dict[str, str]:
    """The survey's bands that a model does not use, each with the reason."""
    filters, reasons = survey.filters, {}
    for band in survey.bands:
        if band in model.bands:
            continue
        if filters and band in filters.left_out:
            reasons[band] = filters.left_out[band]
        elif filters and band in filters.bands:
            reasons[band] = "the model was trained without it; run `astroclust train` again"
        else:
            reasons[band] = f"its curve is not known; import again with --filter {band}=CURVE"
    return reasons


def describe_bands(survey: Survey, model: ColorModel) -> str:
    """Sentences on which bands a model uses, and why it leaves any out."""
    total = f", and mag_total is taken as {model.total_band}" if model.total_band else ""
    left_out = (
        f" {band} is left out: {why}." for band, why in bands_left_out(survey, model).items()
    )
    return f"The bands used are {', '.join(model.bands)}{total}.{''.join(left_out)}"
