"""What a survey makes of the true galaxies, as tables, and the truth behind them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table

from astroclust.errors import UsageError
from astroclust.photometry import MAG_PER_LN_FLUX
from astroclust.simulation.colors import COSMOLOGY, mstar_i
from astroclust.simulation.footprint import Footprint
from astroclust.simulation.options import BANDS, SkyOptions
from astroclust.simulation.populations import Galaxies, Halos, draw_field, draw_halos, draw_members
from astroclust.sky.geometry import from_plane

_FIRST_ID = 8_647_474_690_000_000_001  # as large as the coadd's: a float would corrupt it
_IDS_PER_PATCH = 10**8
_CM_PER_MPC = 3.0857e24
_TABLES = ("galaxies", "candidates", "spectra", "clusters", "members")
# Separate streams, so that random positions never repeat the sky's own draws for the same seed.
_STRIP_STREAM = 1
_PATCH_STREAM = 2
_RANDOMS_STREAM = 3
# The depth of each band less that of r, as the errors of SDSS DR8 galaxies have it.
_RELATIVE_DEPTH = np.array([[-0.55], [0.45], [0.0], [-0.5], [-1.8]])
# A detection needs this signal-to-noise ratio, and no error is below the floor.
_DETECTION_SNR = 6.0
_ERROR_FLOOR_MAG = 0.003


@dataclass(frozen=True, eq=False)
class SimulatedSky:
    """Three tables that import as they are, and two of truth. See docs/python.md."""

    galaxies: Table
    candidates: Table
    spectra: Table
    clusters: Table
    members: Table
    _footprint: Footprint = field(repr=False)

    def random_positions(self, n: int, *, seed: int) -> Table:
        """`name`, `ra` and `dec`, uniform over the covered sky. Clusters are not avoided."""
        if n < 0 or seed < 0:
            raise UsageError("The number of random positions and their seed cannot be negative.")
        rng = np.random.default_rng([seed, _RANDOMS_STREAM])
        ra, dec = self._footprint.to_sky(*self._footprint.uniform_covered(rng, n))
        return Table({"name": _names(f"RND{seed}", np.arange(n)), "ra": ra, "dec": dec})


def simulate_sky(**options: Any) -> SimulatedSky:
    """A strip of sky like the SDSS Stripe 82 coadd. The keywords are those of `SkyOptions`."""
    strip, patches = _plan(SkyOptions(**options))
    parts = list(patches)
    return SimulatedSky(
        **{name: _stack([getattr(part, name) for part in parts]) for name in _TABLES},
        _footprint=strip,
    )


def simulate_patches(**options: Any) -> Iterator[SimulatedSky]:
    """The rows of `simulate_sky`, in pieces of at most 5 square degrees.

    A piece holds all the members of its clusters, also those that lie just over its ends.
    """
    return _plan(SkyOptions(**options))[1]


def _plan(options: SkyOptions) -> tuple[Footprint, Iterator[SimulatedSky]]:
    strip = Footprint.draw(np.random.default_rng([options.seed, _STRIP_STREAM]), options)
    return strip, (_patch(k, patch, strip, options) for k, patch in enumerate(strip.patches()))


def _stack(tables: list[Table]) -> Table:
    columns = {name: np.concatenate([t[name].data for t in tables]) for name in tables[0].colnames}
    return Table(columns, copy=False)


def _names(prefix: str, numbers: np.ndarray) -> np.ndarray:
    return np.array([f"{prefix}-{number + 1:04d}" for number in numbers], dtype=str)


def _patch(number: int, patch: Footprint, strip: Footprint, options: SkyOptions) -> SimulatedSky:
    seeds = np.random.SeedSequence([options.seed, _PATCH_STREAM, number]).spawn(3)
    halo_rng, rng, candidate_rng = map(np.random.default_rng, seeds)
    halos = draw_halos(halo_rng, patch, options)
    clusters, candidates = _cluster_tables(candidate_rng, number, halos, patch, options)

    populations = [draw_field(rng, patch, options, red=red) for red in (True, False)]
    populations.append(draw_members(halo_rng, halos, options))
    found, measured = _observe(rng, Galaxies.join(populations), strip, options)
    ra, dec = strip.to_sky(found.lon, found.lat)
    ids = _FIRST_ID + number * _IDS_PER_PATCH + np.arange(len(ra), dtype=np.int64)
    targets, z_spec, z_spec_err = _take_spectra(rng, found)

    rows = np.flatnonzero((found.halo >= 0) & (found.halo < halos.n_clusters))
    rows = rows[np.argsort(found.halo[rows], kind="stable")]
    members = {
        "cluster": clusters["name"].data[found.halo[rows]],
        "galaxy": ids[rows],
        "is_red": found.is_red[rows],
        "is_central": found.is_central[rows],
    }
    spectra = {"ra": ra[targets], "dec": dec[targets], "z_spec": z_spec, "z_spec_err": z_spec_err}
    clusters.sort("name")
    return SimulatedSky(
        galaxies=Table({"id": ids, "ra": ra, "dec": dec, **measured}, copy=False),
        candidates=candidates,
        spectra=Table(spectra),
        clusters=clusters,
        members=Table(members),
        _footprint=patch,
    )


def _select_candidates(
    rng: np.random.Generator, halos: Halos, fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """The clusters that an X-ray survey lists, and their fluxes in erg/s/cm2."""
    n, partner = halos.n_clusters, halos.partner
    distance_cm = COSMOLOGY.luminosity_distance_mpc(halos.z[:n]) * _CM_PER_MPC
    expected = 1.5e43 * (halos.richness[:n] / 20) ** 1.7 / (4 * np.pi * distance_cm**2)
    flux = expected * rng.lognormal(0, 0.5, n)
    paired = partner >= 0
    eligible = np.flatnonzero(~paired | (expected > expected[partner]))
    # Pairs come first, so that those asked for are seen; then the brightest.
    ranked = eligible[np.lexsort((-flux[eligible], ~paired[eligible]))]
    chosen = ranked[: round(fraction * n)]
    return chosen, flux[chosen]


def _cluster_tables(
    rng: np.random.Generator, number: int, halos: Halos, patch: Footprint, options: SkyOptions
) -> tuple[Table, Table]:
    """The true clusters, in the halos' order, and the candidate list."""
    n, n_false = halos.n_clusters, round(options.false_per_deg2 * patch.area_deg2)
    names = _names(f"SIM{number + 1:03d}", rng.permutation(n + n_false))
    real, flux = _select_candidates(rng, halos, options.candidate_fraction)
    ra, dec = patch.to_sky(halos.lon[:n], halos.lat[:n])
    clusters = {
        "name": names[:n],
        "ra": ra,
        "dec": dec,
        "z": halos.z[:n],
        "richness": halos.richness[:n],
        "sigma_v": halos.sigma_v[:n],
        "is_candidate": np.isin(np.arange(n), real),
        "projected_with": np.where(halos.partner >= 0, names[halos.partner], ""),
    }

    error_arcsec = options.position_err_arcsec * rng.lognormal(0, 0.3, len(real) + n_false)
    east, north = rng.normal(0, error_arcsec[: len(real)] / 60, (2, len(real)))
    real_ra, real_dec = patch.to_sky(*from_plane(east, north, halos.lon[real], halos.lat[real]))
    false_ra, false_dec = patch.to_sky(*patch.uniform_covered(rng, n_false))
    false_flux = rng.lognormal(np.log(np.median(flux) if len(flux) else 2e-14), 0.6, n_false)
    known = rng.random(len(real)) < options.z_known_fraction
    candidates = Table(
        {
            "name": np.append(names[real], names[n:]),
            "ra": np.append(real_ra, false_ra),
            "dec": np.append(real_dec, false_dec),
            "position_err_arcsec": error_arcsec,
            "flux": np.append(flux, false_flux),
            "z_known": np.append(np.where(known, halos.z[real], np.nan), np.full(n_false, np.nan)),
        }
    )
    candidates.sort("name")
    return Table(clusters), candidates


def _observe(
    rng: np.random.Generator, galaxies: Galaxies, strip: Footprint, options: SkyOptions
) -> tuple[Galaxies, dict[str, np.ndarray]]:
    """The detected galaxies, in order along the strip, and their measured columns."""
    ug, gr, ri, iz = galaxies.colors
    true_mag = galaxies.mag_i + np.array([ug + gr + ri, gr + ri, ri, np.zeros_like(ri), -iz])
    # Bright galaxies are larger, so more sky noise falls in their apertures.
    aperture = np.sqrt(1 + 10 ** (-0.3 * (galaxies.mag_i - 21))) * rng.lognormal(0, 0.22, len(ri))
    depth = options.depth_r - MAG_PER_LN_FLUX * np.log(aperture)
    if options.depth_variation_mag:
        depth += strip.extra_depth_mag(galaxies.lon, galaxies.lat)
    depth = depth + _RELATIVE_DEPTH
    snr = 5 * np.exp((depth - true_mag) / MAG_PER_LN_FLUX) + rng.standard_normal(depth.shape)

    detection_snr = np.hypot(snr[2], snr[3])
    rows = np.flatnonzero((detection_snr > _DETECTION_SNR) & (snr[3] > 2))
    rows = rows[np.argsort(galaxies.lon[rows])]
    rows = rows[strip.covers(galaxies.lon[rows], galaxies.lat[rows])]
    found, snr = galaxies.take(rows), snr.take(rows, 1)

    snr[snr < 1] = np.nan
    mag = depth.take(rows, 1) - MAG_PER_LN_FLUX * np.log(snr / 5)
    mag += _ERROR_FLOOR_MAG * rng.standard_normal(mag.shape)
    error = np.sqrt((MAG_PER_LN_FLUX / snr) ** 2 + _ERROR_FLOOR_MAG**2)
    columns = {}
    for k, band in enumerate(BANDS):
        columns[f"mag_{band}"] = mag[k] + options.color_offsets.get(band, 0.0)
        columns[f"mag_{band}_err"] = error[k]
    columns["mag_total"] = rng.normal(columns["mag_i"], np.hypot(0.04, error[3] / 2))
    columns["z_phot"], columns["z_phot_err"] = _photo_z(rng, found, detection_snr[rows])
    return found, columns


def _photo_z(
    rng: np.random.Generator, galaxies: Galaxies, snr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n = len(snr)
    relative_error = np.hypot(0.015, 0.5 / snr) * np.where(galaxies.is_red, 1, 1.7)
    z_phot = abs(rng.normal(galaxies.z, relative_error * (1 + galaxies.z)))
    outlier = rng.random(n) < 0.02 + 0.3 / snr
    z_phot[outlier] = rng.uniform(0.02, 1.3, outlier.sum())
    # Quoted errors are themselves uncertain, slightly hopeful, and blind to outliers.
    return z_phot, relative_error * (1 + z_phot) * rng.lognormal(-0.05, 0.15, n)


def _take_spectra(
    rng: np.random.Generator, galaxies: Galaxies
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, redshifts and errors of a flux-limited sample and a luminous red one."""
    rows = np.flatnonzero(galaxies.mag_i < 19.9)
    bright = galaxies.take(rows)
    main = bright.mag_i + bright.colors[2] < 17.77
    luminous_red = bright.is_red & (bright.mag_i < mstar_i(bright.z) - 0.7)
    rows = rows[rng.random(len(rows)) < np.where(main, 0.9, 0.65 * luminous_red)]
    error = 3e-5 + 2.5e-4 * galaxies.z[rows]
    return rows, rng.normal(galaxies.z[rows], error), error
