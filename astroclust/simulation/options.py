"""What can be chosen about a simulated sky."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real

from astroclust.errors import UsageError

BANDS = ("u", "g", "r", "i", "z")
NAMED_DEPTHS = {"coadd": 24.5, "single": 22.5}
_LIMITS = {
    "area_deg2": (0.001, 850),
    "depth_variation_mag": (0, 1),
    "holes_per_deg2": (0, 50),
    "clusters_per_deg2": (0, 1000),
    "candidate_fraction": (0, 1),
    "projected_fraction": (0, 1),
    "z_known_fraction": (0, 1),
    "false_per_deg2": (0, 10_000),
    "position_err_arcsec": (0, 600),
    "scatter_scale": (0, 10),
}


@dataclass(frozen=True, kw_only=True)
class SkyOptions:
    """The keywords of `simulate_sky` and `simulate_patches`. See docs/python.md."""

    area_deg2: float = 2.5
    center: tuple[float, float] = (0.0, 0.0)
    seed: int = 0
    depth: str | float = "coadd"
    depth_variation_mag: float = 0.0
    holes_per_deg2: float = 2.0
    clusters_per_deg2: float | None = None
    richness_range: tuple[int, int] = (10, 200)
    z_range: tuple[float, float] = (0.1, 0.8)
    candidate_fraction: float = 0.4
    projected_fraction: float = 0.1
    z_known_fraction: float = 0.5
    false_per_deg2: float = 3.0
    position_err_arcsec: float = 8.0
    color_offsets: Mapping[str, float] = field(default_factory=dict)
    scatter_scale: float = 1.0

    def __post_init__(self) -> None:
        for name, limits in _LIMITS.items():
            if name != "clusters_per_deg2" or self.clusters_per_deg2 is not None:
                _require_within(name, getattr(self, name), *limits)
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise UsageError(f"seed must be a whole number, 0 or more, not {self.seed!r}.")
        if self.depth not in NAMED_DEPTHS:
            _require_within("depth, unless 'coadd' or 'single',", self.depth, 19, 26)
        _require_within("The RA of center", self.center[0], -360, 360)
        _require_within("The Dec of center", self.center[1], -90, 90)
        for name, (low, high) in {"richness_range": (3, 500), "z_range": (0.05, 1.2)}.items():
            start, end = getattr(self, name)
            _require_within(f"The start of {name}", start, low, high)
            _require_within(f"The end of {name}", end, start, high)
        for band, offset in self.color_offsets.items():
            if band not in BANDS:
                raise UsageError(f"color_offsets names {band!r}; the bands are u, g, r, i and z.")
            _require_within(f"The offset of {band}", offset, -5, 5)

    @property
    def depth_r(self) -> float:
        """The r magnitude at which a small galaxy has a signal-to-noise ratio of 5."""
        return NAMED_DEPTHS[self.depth] if isinstance(self.depth, str) else self.depth

    @property
    def faintest_i(self) -> float:
        """Nothing fainter than this is detected often enough to be worth drawing."""
        return self.depth_r + self.depth_variation_mag + 0.4


def _require_within(name: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise UsageError(f"{name} must be a number from {low} to {high}, not {value!r}.")
