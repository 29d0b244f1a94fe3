"""The model of one survey: what was fitted to it, and the tables that follow from that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from astroclust import Cosmology, Tile
from astroclust.colors import REDSHIFTS, ColorModel

from . import profiles
from .field import Selection, with_excess
from .photometry import MAGS, Deeper, Photometry, Reader, band_order, mag_bin
from .populations import JUNK, RED, STAR, Populations, to_colors
from .scan import RING_EDGES, Steps

# Tables run over these depths, in magnitudes deeper than the survey's usual one.
_DEEPER = np.linspace(-4, 4, 81)
#: A halo's m* is measured by moving the luminosity function this far each way, in magnitudes.
M_STAR_MOVE = 0.3
# `z_max` is where the catalog's limit is at this m - m*.
_SOUND_DMAG = 0.5
# The knee of a halo's star-forming members is this much fainter than m*, in magnitudes.
_BLUE_KNEE = 0.3


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """What is kept of a survey. Bands are in the order of `Photometry.variances`."""

    reader: Reader
    #: The survey's magnitudes less the model's; and the red colours' further offset at each step.
    offsets: np.ndarray
    red_offsets: np.ndarray
    #: The haloes' m* less the model's, which shows how the total magnitudes were measured.
    m_star_offset: float = 0.0
    #: "ab", "vega", "dust" or "zero points"; "unmeasured" if no offsets were fitted.
    cause: str = "unmeasured"
    #: What the user is told; and why a run must stop, if it must.
    note: str = ""
    refusal: str = ""
    #: True errors are the given ones times the scale, with each band's floor in quadrature.
    error_scale: float = 1.0
    error_floors: np.ndarray
    #: The given errors at each of `MAGS`, shape (`MAGS`, bands).
    usual_errors: np.ndarray
    selection: Selection
    #: See `field.fit_excess`.
    log_excess: np.ndarray
    area_arcmin2: float
    #: At each step, the error of a redshift from the colour offset that a halo's members share.
    z_scatter: np.ndarray
    #: One sigma of each way in which all the redshifts may be off: shape (modes, steps).
    z_modes: np.ndarray

    def to_json(self) -> dict[str, Any]:
        return _plain(asdict(self))

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Fit":
        arrays = _arrays(values)
        reader, selection = Reader(**_arrays(values["reader"])), Selection(*arrays["selection"])
        arrays |= {"reader": reader, "selection": selection}
        return cls(**arrays)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, np.ndarray | tuple):
        return np.where(np.isfinite(value), np.round(value, 5), None).tolist()  # type: ignore[call-overload]
    return value


def _arrays(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: np.array(v, float) if isinstance(v, list) else v for k, v in values.items()}


@dataclass(frozen=True, eq=False)
class SurveyModel:
    """The sources that a survey holds, in the field and in haloes."""

    colors: ColorModel
    #: As the filters alone give them.
    unshifted: Populations
    fit: Fit
    cosmology: Cosmology
    #: Star-forming members for each red one at z = 0.
    blue_share: float

    def read(self, tile: Tile) -> tuple[Photometry, Deeper]:
        """A tile's photometry, with its true errors, and its depth."""
        galaxies, deeper = self.fit.reader.read(tile, self.colors)
        return galaxies.with_errors(self.fit.error_scale, self.fit.error_floors), deeper

    @cached_property
    def populations(self) -> Populations:
        return self.unshifted.shifted(self.fit.offsets, self.fit.red_offsets)

    @property
    def m_star(self) -> np.ndarray:
        """At each step, the m* that richness is defined by. The scan uses the haloes' own."""
        return self.populations.m_star[: self.populations.n_steps]

    @cached_property
    def steps(self) -> Steps:
        red = self.populations.kind == RED
        z, z_step, m_star = (vars(self.populations)[k][red] for k in ("z", "z_step", "m_star"))
        scale = profiles.mpc_per_arcmin(z, self.cosmology)
        z_limit = np.interp(self.fit.reader.usual_limit, np.maximum.accumulate(m_star), z)
        source = profiles.source_redshifts(z, z_limit) * z_step
        abundance = profiles.abundance(z, self.cosmology) * z_step
        # Neither the aperture nor the limit is let turn back, as they would beyond z = 1.6.
        scale, faintest = map(np.maximum.accumulate, (scale, m_star + profiles.FAINTEST_DMAG))
        knee = m_star + self.fit.m_star_offset
        return Steps(z, scale.astype(np.float32), knee, source, abundance, faintest)

    @cached_property
    def field(self) -> np.ndarray:
        """Sources per arcmin² and magnitude, were none lost: shape (`MAGS`, populations)."""
        counts = self.populations.usual_counts(self.cosmology)
        return with_excess(counts, self.fit.log_excess).astype(np.float32)

    @cached_property
    def members(self) -> np.ndarray:
        """The same for the members of a halo of amplitude 1, over its aperture."""
        p = self.populations
        dmag = MAGS[:, None] - p.m_star - self.fit.m_star_offset - _BLUE_KNEE * (p.kind != RED)
        share = np.where(p.kind == RED, 1, self.blue_share * (1 + 2 * p.z) / 2 * (p.kind < STAR))
        return (share * profiles.luminosity(dmag)).astype(np.float32)

    @cached_property
    def centrals(self) -> np.ndarray:
        """The density of a usual halo's central in magnitude: shape (`MAGS`, steps)."""
        dmag = MAGS[:, None] - self.steps.m_star
        usual = profiles.LOG_USUAL_AMPLITUDE + np.array([-1.5, -0.4, 1])[:, None, None]
        density = profiles.central_brightness(dmag, usual).mean(axis=0)
        return (profiles.HAS_CENTRAL * density).astype(np.float32)

    @cached_property
    def strays(self) -> np.ndarray:
        """The share of each of the last populations among the stars, and among the artefacts."""
        is_kind = self.populations.kind[2 * len(self.steps.z) :] == np.c_[[STAR, JUNK]]
        return (is_kind / is_kind.sum(axis=1, keepdims=True)).astype(np.float32)

    @cached_property
    def held(self) -> np.ndarray:
        """The share of each population that the catalog holds at its usual depth."""
        return self.fit.selection.table(self.populations).astype(np.float32)

    def _held_at_each_depth(self, counts: np.ndarray) -> np.ndarray:
        """How many of these the catalog holds, for the first populations: (depths, populations)."""
        moves = np.rint(_DEEPER / (MAGS[1] - MAGS[0])).astype(int)
        held = np.pad(self.held[:, : counts.shape[1]], ((moves[-1], moves[-1]), (0, 0)), "edge")
        windows = np.lib.stride_tricks.sliding_window_view(held, len(MAGS), axis=0)
        counts = (counts * (MAGS[1] - MAGS[0])).astype(np.float32)
        return np.einsum("dpm,mp->dp", windows[:: moves[0] - moves[1]], counts)

    @cached_property
    def scanned(self) -> np.ndarray:
        """The members that the scan should see, for an amplitude of 1: shape (depths, steps)."""
        n, p = len(self.steps.z), self.populations
        bright = MAGS[:, None] < np.interp(p.z, self.steps.z, self.steps.faintest)
        seen = self._held_at_each_depth((self.members * bright)[:, : 2 * n])
        return seen[:, :n] + seen[:, n:].reshape(-1, 2, n // 2).sum(axis=1).repeat(2, axis=1)

    @cached_property
    def counted(self) -> np.ndarray:
        """The share of the richness that the catalog holds, with m* moved brighter, not at all,
        and fainter: shape (3, depths, steps)."""
        dmag = MAGS[:, None] - self.m_star
        bright = np.clip((profiles.RICHNESS_DMAG - dmag) / (MAGS[1] - MAGS[0]) + 0.5, 0, 1)
        moves = (-M_STAR_MOVE, 0, M_STAR_MOVE)
        return np.array(
            [self._held_at_each_depth(profiles.luminosity(dmag - m) * bright) for m in moves]
        )

    @cached_property
    def ring_shares(self) -> np.ndarray:
        """The share of the aperture's members in each ring: shape (steps, rings)."""
        radius = np.minimum(np.outer(self.steps.scale, RING_EDGES), profiles.SCAN_RADIUS)
        return np.diff(np.interp(radius, profiles.RADII, profiles.ENCLOSED)).astype(np.float32)

    def held_share(self, dmag: float) -> np.ndarray:
        """The share held of red galaxies at this m - m*: shape (depths, steps)."""
        rows = mag_bin(self.m_star + dmag - _DEEPER[:, None])
        return self.held[rows, np.arange(len(self.steps.z))]

    @cached_property
    def depth_limits(self) -> dict[str, np.ndarray]:
        """For each depth, the redshifts at which half is lost of galaxies at two luminosities."""

        def half_lost(dmag: float) -> np.ndarray:
            shares = np.minimum.accumulate(self.held_share(dmag), axis=1)
            return np.array([np.interp(-0.5, -share, self.steps.z) for share in shares])

        return {"z_max": half_lost(_SOUND_DMAG), "z_complete": half_lost(profiles.RICHNESS_DMAG)}

    def red_sequence(self) -> ColorModel:
        """The colour model in the survey's own magnitudes."""
        model, fit = self.colors, self.fit
        shift = -np.diff(fit.offsets[np.argsort(band_order(model))])
        red = np.linalg.solve(to_colors(model), fit.red_offsets.T)
        red = shift + np.transpose([np.interp(REDSHIFTS, self.steps.z, track) for track in red])
        return replace(
            model,
            m_stars=model.m_stars + fit.offsets[-1],
            means=model.means + red,
            central_means=model.central_means + red,
            blue_means=model.blue_means + shift,
        )

    def describe(self, n_known: int) -> dict[str, Any]:
        """What a run records of the model, given the number of known redshifts that it uses."""
        fit, colors = self.fit, self.colors
        offsets = fit.offsets[np.argsort(band_order(colors))].round(4).tolist()
        is_fitted = fit.cause != "unmeasured"
        fitted = "zero points, " * is_fitted + "photometric errors, completeness and field"
        summary = (
            "We modelled the galaxies as a field plus a few haloes of red and star-forming "
            f"members, and fitted the survey's {fitted} to its own galaxies."
        )
        if n_known:
            summary += (
                f" We corrected each photometric redshift by the known redshifts of {n_known} "
                "haloes, leaving out any within 5 arcmin of it."
            )
        return {
            "color_model": colors.name,
            "color_model_trained": n_known > 0,
            "color_model_hash": self.red_sequence().fingerprint(),
            "bands": ",".join(colors.bands),
            "calibration": fit.cause if is_fitted else None,
            "band_offsets": dict(zip(colors.bands, offsets, strict=True)) if is_fitted else {},
            "error_scale": round(fit.error_scale, 2),
            "known_redshifts": n_known,
            "richness_scale": "redmapper",
            "summary": summary,
        }

    def photo_z(self, galaxies: Photometry) -> tuple[np.ndarray, np.ndarray]:
        """Each galaxy's median redshift as a field galaxy, and half the width of its 68% range."""
        p = self.populations
        order = np.argsort(p.z[p.kind < STAR], kind="stable")
        found = np.full((3, len(galaxies.mag)), np.nan)
        usable = np.flatnonzero(np.isfinite(galaxies.mag))
        for rows in np.array_split(usable, len(usable) // 5000 + 1):
            some = galaxies.take(rows)
            chance = (p.densities(some) * self.field[mag_bin(some.mag)])[:, order]
            running = chance.cumsum(axis=1)
            for quantile, row in zip((0.16, 0.5, 0.84), found, strict=True):
                row[rows] = p.z[order][np.argmax(running >= quantile * running[:, -1:], axis=1)]
        return found[1], np.hypot((found[2] - found[0]) / 2, 0.01 * (1 + found[1]))


def depth_row(deeper: np.ndarray) -> np.ndarray:
    """The row of a model's tables for places that are so many magnitudes deeper than usual."""
    return np.rint(np.interp(deeper, _DEEPER, np.arange(len(_DEEPER)))).astype(int)
