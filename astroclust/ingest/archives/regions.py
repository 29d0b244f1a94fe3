"""Shapes on the sky, and the plan that covers them with boxes that do not overlap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import asin, cos, degrees, pi, radians, sin

import numpy as np

from astroclust.errors import UsageError
from astroclust.sky import geometry

#: Edges are rounded to what a query spells out, so the record is exactly what was asked.
DECIMALS = 6
#: In a steradian.
_SQUARE_DEGREES = degrees(1) ** 2


@dataclass(frozen=True)
class Box:
    """A range of RA and Dec, edges included.

    Parameters
    ----------
    ra_min, ra_max
        In degrees. From 350 to 10, the box crosses RA 0.
    dec_min, dec_max
        In degrees.
    """

    ra_min: float
    ra_max: float
    dec_min: float
    dec_max: float

    def __post_init__(self) -> None:
        ra_known = abs(self.ra_min) <= 360 and abs(self.ra_max) <= 360
        if not (ra_known and self.width_deg > 0 and -90 <= self.dec_min < self.dec_max <= 90):
            raise UsageError(
                "A box is RA_MIN RA_MAX DEC_MIN DEC_MAX in degrees, with some width and with "
                "DEC_MIN below DEC_MAX."
            )

    @property
    def edges(self) -> tuple[float, float, float, float]:
        return self.ra_min, self.ra_max, self.dec_min, self.dec_max

    @property
    def width_deg(self) -> float:
        width = self.ra_max - self.ra_min
        return 360.0 if width >= 360 else width % 360

    @property
    def area_deg2(self) -> float:
        height = sin(radians(self.dec_max)) - sin(radians(self.dec_min))
        return radians(self.width_deg) * height * _SQUARE_DEGREES

    @property
    def sides_deg(self) -> tuple[float, float]:
        """Its greatest width on the sky, and its height."""
        widest = min(max(0.0, self.dec_min), self.dec_max)
        return self.width_deg * cos(radians(widest)), self.dec_max - self.dec_min

    def unwrapped(self) -> list["Box"]:
        """The same sky as one or two boxes within RA 0 to 360."""
        west = 0.0 if self.width_deg == 360 else self.ra_min % 360
        east = west + self.width_deg
        edges = [(west, min(east, 360.0)), (0.0, east - 360)]
        rounded = [[round(float(x), DECIMALS) for x in (*ra, *self.edges[2:])] for ra in edges]
        return [Box(*e) for e in rounded if e[0] < e[1]]

    def patches(self, role: str = "region") -> list["Patch"]:
        return [Patch(ALL_SKY, box, role) for box in self.unwrapped()]

    def contains(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        in_ra = np.mod(ra - self.ra_min, 360) <= self.width_deg
        return in_ra & (dec >= self.dec_min) & (dec <= self.dec_max)

    def random_points(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions spread evenly, from uniform numbers of shape (n, 2)."""
        low, high = np.sin(np.radians([self.dec_min, self.dec_max]))
        dec = np.degrees(np.arcsin(low + (high - low) * shares[:, 1]))
        return geometry.wrap_ra(self.ra_min + self.width_deg * shares[:, 0]), dec

    # The methods below are for unwrapped boxes.

    def halves(self) -> tuple["Box", "Box"]:
        width, height = self.sides_deg
        if width >= height:
            ra = round((self.ra_min + self.ra_max) / 2, DECIMALS)
            return replace(self, ra_max=ra), replace(self, ra_min=ra)
        dec = round((self.dec_min + self.dec_max) / 2, DECIMALS)
        return replace(self, dec_max=dec), replace(self, dec_min=dec)

    def overlap(self, other: "Box") -> "Box | None":
        west, east = max(self.ra_min, other.ra_min), min(self.ra_max, other.ra_max)
        south, north = max(self.dec_min, other.dec_min), min(self.dec_max, other.dec_max)
        return Box(west, east, south, north) if west < east and south < north else None

    def without(self, other: "Box") -> list["Box"]:
        hole = self.overlap(other)
        if hole is None:
            return [self]
        around = [
            (self.ra_min, hole.ra_min, self.dec_min, self.dec_max),
            (hole.ra_max, self.ra_max, self.dec_min, self.dec_max),
            (hole.ra_min, hole.ra_max, self.dec_min, hole.dec_min),
            (hole.ra_min, hole.ra_max, hole.dec_max, self.dec_max),
        ]
        return [Box(*e) for e in around if e[0] < e[1] and e[2] < e[3]]

    def padded(self, margin_deg: float) -> "Box":
        """A little larger, though never across RA 0."""
        in_ra = margin_deg / max(cos(radians(max(-self.dec_min, self.dec_max))), 1e-3)
        return Box(
            max(self.ra_min - in_ra, 0),
            min(self.ra_max + in_ra, 360),
            max(self.dec_min - margin_deg, -90),
            min(self.dec_max + margin_deg, 90),
        )

    def enclosing_cone(self) -> "Cone":
        ra, dec = (self.ra_min + self.ra_max) / 2, (self.dec_min + self.dec_max) / 2
        if self.width_deg > 180:
            return ALL_SKY
        reach = geometry.separation_arcmin(ra, dec, self.ra_min, [self.dec_min, self.dec_max])
        return Cone(round(ra, DECIMALS), round(dec, DECIMALS), round(float(reach.max()) + 0.01, 3))


@dataclass(frozen=True)
class Cone:
    """The sky within a radius of a position.

    Parameters
    ----------
    ra, dec
        The centre, in degrees.
    radius_arcmin
        The radius. 10,800 takes in the whole sky.
    """

    ra: float
    dec: float
    radius_arcmin: float

    def __post_init__(self) -> None:
        if not (abs(self.ra) <= 360 and abs(self.dec) <= 90 and 0.01 <= self.radius_arcmin < 11e3):
            raise UsageError(
                "A cone is RA and Dec in degrees, and a radius from 0.01 to 10800 arcmin."
            )

    @classmethod
    def around(cls, ra: np.ndarray, dec: np.ndarray, margin_arcmin: float) -> "Cone":
        """A cone that holds all the positions, with a margin."""
        center = geometry.from_vectors(geometry.unit_vectors(ra, dec).sum(axis=0))
        reach = geometry.separation_arcmin(ra, dec, *center).max() + margin_arcmin
        return cls(float(center[0]), float(center[1]), float(np.clip(reach, 0.01, 180 * 60)))

    @property
    def area_deg2(self) -> float:
        return 2 * pi * (1 - cos(radians(self.radius_arcmin / 60))) * _SQUARE_DEGREES

    def patches(self, role: str = "region") -> list["Patch"]:
        radius = self.radius_arcmin / 60 + 2 * 10**-DECIMALS
        reach = 180.0
        if abs(self.dec) + radius < 90:
            reach = degrees(asin(sin(radians(radius)) / cos(radians(self.dec))))
        west, east = (0, 360) if reach == 180 else (self.ra - reach, self.ra + reach)
        if reach < 180:
            west, east = west % 360, east % 360
        bounds = Box(west, east, max(self.dec - radius, -90), min(self.dec + radius, 90))
        return [Patch(self, box, role) for box in bounds.unwrapped()]

    def contains(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        return geometry.separation_arcmin(ra, dec, self.ra, self.dec) <= self.radius_arcmin

    def holds(self, other: "Cone") -> bool:
        if self in (other, ALL_SKY):
            return True
        room = self.radius_arcmin - other.radius_arcmin
        return room > 0 and bool(
            geometry.separation_arcmin(self.ra, self.dec, other.ra, other.dec) <= room
        )

    def random_points(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions spread evenly, from uniform numbers of shape (n, 2)."""
        distance = geometry.chord_to_arcmin(
            geometry.chord(self.radius_arcmin) * shares[:, 0] ** 0.5
        )
        offset = distance * np.exp(2j * pi * shares[:, 1])
        return geometry.from_plane(offset.real, offset.imag, self.ra, self.dec)


Region = Box | Cone
ALL_SKY = Cone(0.0, 0.0, 180 * 60.0)
STRIPE_82 = Box(310.0, 60.0, -1.25, 1.25)
NAMED_REGIONS: dict[str, Region] = {"s82": STRIPE_82, "stripe82": STRIPE_82, "all": ALL_SKY}


def region_of(region: Region | str) -> Region:
    if not isinstance(region, str):
        return region
    if region.lower() not in NAMED_REGIONS:
        raise UsageError(
            f"There is no region {region!r}. Use --region s82, all or candidates, "
            "--box RA_MIN RA_MAX DEC_MIN DEC_MAX or --cone RA DEC ARCMIN."
        )
    return NAMED_REGIONS[region.lower()]


@dataclass(frozen=True)
class Patch:
    """The sky that lies both in a cone and in an unwrapped box."""

    cone: Cone
    box: Box
    #: Why it is wanted: "candidate", "random" or "region".
    role: str


def covered(patches: Iterable[Patch], ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    inside = np.zeros(len(ra), bool)
    for patch in patches:
        rows = np.flatnonzero(~inside & patch.box.contains(ra, dec))
        inside[rows] = patch.cone.contains(ra[rows], dec[rows])
    return inside


class Footprint:
    """Sky that has been fetched."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        self.patches = patches
        self._edges = np.reshape([patch.box.edges for patch in patches], (-1, 4)).T

    def near(self, box: Box) -> list[Patch]:
        west, east, south, north = self._edges
        hit = (west < box.ra_max) & (east > box.ra_min)
        hit &= (south < box.dec_max) & (north > box.dec_min)
        return [self.patches[index] for index in np.flatnonzero(hit).tolist()]

    def missing(self, wanted: Iterable[Patch]) -> list[Patch]:
        left = []
        for patch in wanted:
            boxes = [patch.box]
            for done in self.near(patch.box):
                if done.cone.holds(patch.cone):
                    boxes = [part for box in boxes for part in box.without(done.box)]
            left += [replace(patch, box=box) for box in boxes]
        return left


@dataclass(frozen=True)
class Piece:
    """What one request asks for: a box, of which the patches are kept."""

    patches: tuple[Patch, ...]

    @property
    def box(self) -> Box:
        west, east, south, north = zip(*(patch.box.edges for patch in self.patches), strict=True)
        return Box(min(west), max(east), min(south), max(north))

    def halves(self) -> list["Piece"]:
        parts = [
            tuple(replace(p, box=box) for p in self.patches if (box := p.box.overlap(half)))
            for half in self.box.halves()
        ]
        return [Piece(part) for part in parts if part]

    def apart(self) -> list["Piece"]:
        """Split along every gap in RA, or else in Dec."""
        for low, high in ((0, 1), (2, 3)):
            groups: list[list[Patch]] = []
            reached = -np.inf
            for patch in sorted(self.patches, key=lambda patch: patch.box.edges[low]):
                if patch.box.edges[low] > reached:
                    groups.append([])
                groups[-1].append(patch)
                reached = max(reached, patch.box.edges[high])
            if len(groups) > 1:
                return [Piece(tuple(group)) for group in groups]
        return [self]


def plan(
    patches: Sequence[Patch],
    most_deg2: float,
    *,
    most_radius_deg: float = 180.0,
    sparse: bool = False,
) -> Iterator[Piece]:
    """Cover the patches with disjoint boxes of at most this area, and within this radius.

    For a `sparse` table a request costs more than empty sky, so a box may span the gaps.
    """
    stack = [Piece(tuple(patches))] if patches else []
    while stack:
        piece = stack.pop()
        parts = [piece] if sparse else piece.apart()
        fits = len(parts) == 1 and piece.box.area_deg2 <= most_deg2
        if fits and most_radius_deg < 180:
            fits = piece.box.enclosing_cone().radius_arcmin <= 60 * most_radius_deg
        if fits:
            yield piece
        else:
            stack += reversed(parts if len(parts) > 1 else piece.halves())
