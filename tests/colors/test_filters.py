"""Presets, users' curves, and the models that come of them."""

from dataclasses import replace

import numpy as np
import pytest
import speclite.filters

import astroclust
from astroclust import AstroclustError, Survey, UsageError
from astroclust.colors import (
    REDSHIFTS,
    STUDENT_T_DOF,
    describe_bands,
    model_of,
    shipped_model,
    star_forming_tracks,
)
from astroclust.colors.model import model_from_curves
from astroclust.colors.spectrum import WAVELENGTHS, photon_weights, tracks_of
from astroclust.curves import read_band
from astroclust.photometry import FILTERS, filters_named, filters_of, with_curves
from astroclust_methods.matched_filter.photometry import band_order, measure
from astroclust_methods.matched_filter.populations import Populations

TOP_HAT = "4999 0\n5000 1\n6000 1\n6001 0\n"


@pytest.mark.parametrize("preset", FILTERS, ids=lambda preset: preset.name)
def test_a_presets_numbers_and_tables_are_those_of_its_curves(preset):
    for band in preset.bands.values():
        computed = read_band(band.curve)
        assert computed.wavelength == pytest.approx(band.wavelength, rel=0.002)
        # Some of these are published values, so this also checks the computation.
        assert computed.extinction == pytest.approx(band.extinction, abs=0.025)
        assert computed.vega_offset == pytest.approx(band.vega_offset, abs=0.04)
        assert tracks_of(computed).central == pytest.approx(tracks_of(band).central, abs=0.001)
    model = shipped_model(preset.name)
    assert np.linalg.eigvalsh(model.covariances).min() > 0
    assert model.m_star(2.0) > model.m_star(1.0) > model.m_star(0.5)


def test_magnitudes_agree_with_speclite():
    f_nu = (WAVELENGTHS / 5000) ** 2 * np.where(WAVELENGTHS > 4000, 1, 0.4)
    observed = WAVELENGTHS * (1 + REDSHIFTS[60])
    for name in ("hsc2017-r2", "Euclid-J", "wise2010-W1"):
        f_lambda = f_nu * 3631e-23 * 2.99792e18 / observed**2
        theirs = speclite.filters.load_filter(name).get_ab_magnitude(f_lambda, observed)
        ours = -2.5 * np.log10(photon_weights(read_band(name))[60] @ f_nu)
        assert ours == pytest.approx(theirs, abs=0.003)


@pytest.mark.parametrize(
    ("survey", "preset"),
    [
        *[(name, "sdss") for name in ("sdss", "SDSS-DR8", "sdssdr17", "s82_coadd", "stripe82")],
        *[(name, "decam") for name in ("des_y6", "ls-dr10", "legacy", "legacy_south_dr9")],
        ("legacy-north", "legacy-north"),
        ("ps1_dr2", "ps1"),
        ("hsc-pdr3", "hsc"),
        ("lsst_dp1", "rubin"),
        *[(name, None) for name in ("coadd_hsc", "des_wise", "desi", "sdss_like", "cosmos")],
    ],
)
def test_only_a_whole_name_tells_the_filters(survey, preset):
    assert filters_of(survey) is (preset and filters_named(preset))


@pytest.mark.parametrize(
    "text",
    [
        "wavelength,response\r\n4999,0\r\n5000,1\r\n6000,1\r\n6001,0\r\n",
        "\ufeff# per cent, red to blue\n6001\t0\n6000\t100\n5000\t100\n\n4999\t0\n",
    ],
)
def test_curve_files_as_people_save_them(tmp_path, text):
    (tmp_path / "plain").write_text(TOP_HAT)
    (tmp_path / "saved").write_text(text, encoding="utf-8")
    assert replace(read_band(tmp_path / "saved"), curve="plain") == read_band(tmp_path / "plain")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("500 1\n600 1\n", "1 nm is 10 Å"),
        ("5000 1\n5500 n/a\n6000 1\n", "line 2"),
        ("5000 1 0.5 2\n6000 1 0.5 2\n", "two numbers a line"),
        ("5000 nan\n6000 1\n", "line 1"),
        ("5000 0\n6000 0\n", "no light"),
        ("", "not a text table"),
    ],
)
def test_a_bad_curve_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(UsageError, match=rf"v\.txt.*{cause}"):
        read_band(tmp_path / "v.txt")


def test_curves_stay_in_the_catalog_and_give_redshifts(cli, sky):
    """The sky's SDSS magnitudes, under other names and with curves that astroclust must read."""
    galaxies = sky.galaxies["ra", "dec", "mag_total"]
    options = []
    # Their names sort in another order than their wavelengths.
    for ours, band in zip("vbqd", "griz", strict=True):
        galaxies[f"mag_{ours}"] = sky.galaxies[f"mag_{band}"]
        galaxies[f"mag_{ours}_err"] = sky.galaxies[f"mag_{band}_err"]
        np.savetxt(cli.folder / ours, np.transpose(read_band(f"sdss2010-{band}").table()))
        options += ["--filter", f"{ours}={ours}"]
    galaxies["mag_u"] = sky.galaxies["mag_u"]
    galaxies[galaxies["mag_total"] < 22].write(cli.folder / "galaxies.fits")
    importing = ("import", "galaxies", "galaxies.fits", "--survey", "mine")
    assert "sdss2010-g" in cli(*importing, "--filter", "v=sdss2010g", status=2).stderr
    cli(*importing, *options)
    for name in "vbqd":
        (cli.folder / name).unlink()
    truth = sky.clusters[(sky.clusters["z"] < 0.55) & (sky.clusters["projected_with"] == "")]
    astroclust.import_candidates(truth["name", "ra", "dec"], db=cli.db)
    said = cli("cluster", "--workers", "1").stderr
    assert "v, b, q, d, and mag_total is taken as q" in " ".join(said.split())
    assert "--filter u=CURVE" in " ".join(said.split())
    miss = (astroclust.results(db=cli.db)["z_phot"] - truth["z"]) / (1 + truth["z"])
    assert np.median(np.abs(miss)) < 0.015


def test_a_curve_is_added_to_a_preset():
    filters = filters_named(with_curves(filters_named("hsc"), {"W1": "legacy-w1"}).stored)
    model = model_from_curves(filters, ["w1", "g", "z"])
    assert model.bands == ("g", "z", "w1")
    assert model.means[:, 0] == pytest.approx(shipped_model("hsc").for_bands("gz").means[:, 0])


@pytest.mark.parametrize("band", "riz")
def test_the_band_of_the_total_magnitude_is_found(sky, band):
    columns = {name: np.array(sky.galaxies[name]) for name in sky.galaxies.colnames}
    columns["mag_total"] += columns[f"mag_{band}"] - columns["mag_i"]
    survey = Survey.from_columns(columns, name="sdss")
    model = model_of(survey)
    assert model.total_band == band
    assert "u is left out: SDSS" in describe_bands(survey, model)
    difference = measure(columns, model).mag - sky.galaxies["mag_total"]
    assert np.nanmedian(np.abs(difference)) < 0.001


def twelve_bands():
    extra = {"ks": "kids-ks", "w1": "des-w1", "w2": "des-w2"}
    return with_curves(filters_named("euclid"), extra)


def test_thirteen_bands_are_refused():
    filters = with_curves(twelve_bands(), {"b": "bessell-B"})
    columns = tuple(f"mag_{band}" for band in filters.bands)
    with pytest.raises(AstroclustError, match="up to 12"):
        model_of(Survey(name="mine", columns=columns, sample=None, filters=filters))


@pytest.mark.parametrize("missing", [(), ("u", "w2"), ("vis", "g"), (*"ugrizyjh", "ks")])
def test_a_missing_band_of_twelve_costs_only_that_band(missing):
    from scipy.stats import multivariate_t

    filters = twelve_bands()
    model, z = model_from_curves(filters, filters.bands), np.array([0.76, 0.78, 0.8, 0.82])
    whole = Populations.of(model, star_forming_tracks(filters, model.bands), z)
    mag = model.m_star(0.8) + 0.5
    mags = mag + model.band_offsets() @ model.colors(0.8, mag)
    columns = {"ra": np.zeros(1), "mag_total": np.array([mag])}
    for band, value in zip(model.bands, mags, strict=True):
        columns[f"mag_{band}"] = np.array([np.nan if band in missing else value])
        columns[f"mag_{band}_err"] = np.array([0.02])
    ours = whole.densities(measure(columns, model))[0, :4]

    seen = np.array([model.bands[b] not in missing for b in band_order(model)])
    steps = np.diff(np.eye(12)[seen], axis=0)
    theirs = [
        multivariate_t.pdf(
            steps @ mags[band_order(model)],
            steps[:, :-1] @ whole.colors(k, np.array(mag)),
            steps[:, :-1] @ whole.scatter(np.array([k]), mag)[0] @ steps[:, :-1].T
            + 0.02**2 * steps @ steps.T,
            STUDENT_T_DOF,
        )
        for k in range(4)
    ]
    assert ours / ours[2] == pytest.approx(np.divide(theirs, theirs[2]), rel=0.15)
