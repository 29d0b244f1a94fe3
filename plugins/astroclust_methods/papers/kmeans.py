"""K-means, in colour and as Selim et al. (2020) use it. `docs/methods.md` describes both."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from astroclust import Field, VelocityFit
from astroclust.science.density import MAHMOUD_2016
from astroclust.sky import geometry
from astroclust_methods.papers.algorithm import ColourGrouping, kmeans

Space = Literal["2d", "3d"]

_SELIM_2020 = "Selim, Elkafrawy, Dabour & Eassa 2020, doi:10.4236/ijaa.2020.101001"


@dataclass(frozen=True, kw_only=True)
class KMeans(ColourGrouping):
    """K-means in colour and magnitude; in `virgo`, the centre and members of Selim et al. 2020."""

    space: Space = "3d"
    groups: int = 1
    member_sigma: float = 1.0
    clip: bool = False
    clip_sigma: float = 3.0

    papers: ClassVar = {
        "cluster": [MAHMOUD_2016],
        "virgo": [_SELIM_2020],
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("space", get_args(Space))
        self._require(1, 100, "groups", "clip_sigma")
        self._require(0.01, 100, "member_sigma")

    def group(self, features: np.ndarray) -> np.ndarray:
        return kmeans(features, self.k)

    def fit_velocities(self, field: Field) -> VelocityFit:
        """The mean of the coordinates, and a normal distribution about it."""
        assert field.cz_km_s is not None
        sample = np.isfinite(field["cz"])
        eligible = sample.copy()
        if self.clip:
            # Clipping about the mean of a deep catalog would settle on its background.
            sample &= np.abs(field["cz"] - field.cz_km_s) < self.velocity_window_km_s
        if sample.sum() < 2:
            return VelocityFit(probability=np.zeros(len(field)))

        # The paper averages RA as a plain number, so its seam is put opposite the galaxies.
        middle, _ = geometry.from_vectors(
            geometry.unit_vectors(field["ra"][sample], field["dec"][sample]).sum(axis=0)
        )
        axes = 3 if self.space == "3d" else 2
        points = np.column_stack([_unwrap(field["ra"], middle), field["dec"], field["cz"]])
        start = np.array([_unwrap(field.ra, middle), field.dec, field.cz_km_s])
        if self.space == "2d":
            eligible = sample.copy()
        if self.groups > 1:
            scaled = (points[:, :axes] - start[:axes]) / _spread(points[sample, :axes])
            labels = kmeans(scaled[sample], self.groups).argmin(axis=1)
            sample[sample] = labels == labels[np.linalg.norm(scaled[sample], axis=1).argmin()]
            eligible = sample.copy()

        while True:
            center, spread = points[sample].mean(axis=0), _spread(points[sample])
            sigmas = np.linalg.norm(((points - center) / spread)[:, :axes], axis=1)
            kept = sample & (sigmas <= self.clip_sigma)
            if not self.clip or not axes < kept.sum() < sample.sum():
                break
            sample = kept

        details: dict[str, Any] = {"n_averaged": int(sample.sum()), "mean_cz": float(center[2])}
        if abs(center[2] - field.cz_km_s) > self.velocity_window_km_s:
            details["warning"] = (
                f"The galaxies' mean velocity is {center[2]:.0f} km/s, far from the cluster's "
                f"{field.cz_km_s:.0f}: this centre and these members describe the file, not the "
                "cluster. Add `--set clip=true`, or choose another method."
            )
        return VelocityFit(
            probability=np.where(eligible, np.exp(-(sigmas**2) / 2), 0),
            is_member=eligible & (sigmas <= self.member_sigma),
            center_ra=float(geometry.wrap_ra(center[0])),
            center_dec=float(center[1]),
            details=details,
        )


def _unwrap(ra: np.ndarray | float, middle: np.ndarray) -> np.ndarray:
    return middle + (ra - middle + 180) % 360 - 180


def _spread(points: np.ndarray) -> np.ndarray:
    """Each column's sample standard deviation, kept above zero."""
    return np.maximum(points.std(axis=0, ddof=min(1, len(points) - 1)), 1e-9)
