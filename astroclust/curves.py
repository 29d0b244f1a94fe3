"""Filter curves, from the libraries speclite and sedpy or from a file."""

import difflib
import json
import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from astroclust.errors import UsageError

#: The colour models hold for filters whose mean wavelength lies in this range, in Å.
WAVELENGTH_RANGE = (3000.0, 50_000.0)
# A curve is kept as its mean in so many equal bins, less the ends that hold this share of its
# area.
_BINS = 150
_NEGLIGIBLE_TAIL = 5e-4
_LARGEST_FILE_BYTES = 20_000_000
# The units that a file's header may name.
_ANGSTROMS_IN = {
    r"(?i)angstr|Å|(?-i:\bAA\b|[(\[]A[)\]])": 1,
    r"(?i)(?<![a-z])(nm\b|nanomet)": 10,
    r"(?i)(?<![a-z])([uµμ]m\b|micron|micromet)": 10_000,
}
# The spline of Fitzpatrick 1999 (PASP 111, 63, Table 3) for R_V = 3.1: 1/µm, and A / E(B-V).
_DUST_WAVENUMBERS = (0, 0.377, 0.820, 1.667, 1.828, 2.141, 2.433, 3.704, 3.846)
_DUST_EXTINCTIONS = (0, 0.265, 0.829, 2.688, 3.055, 3.806, 4.315, 6.265, 6.591)
# The extinction at 1 µm for each unit of the Schlegel et al. map, and the temperature of the
# source that the coefficients are for (Schlafly & Finkbeiner 2011, ApJ 737, 103).
_EXTINCTION_AT_1_MICRON = 0.78 * 1.32
_SOURCE_KELVIN = 7000.0
# The f_lambda of AB magnitude 0, times the squared wavelength: 3631 Jy times c, in erg Å/s/cm².
_AB_ZERO_POINT = 3631e-23 * 2.99792e18
# h c / k, in Å K.
_SECOND_RADIATION_CONSTANT = 1.43878e8


@dataclass(frozen=True)
class Band:
    """One filter.

    Attributes
    ----------
    curve
        The curve's name in its library, or the name of its file.
    wavelength
        The mean wavelength, in Å.
    extinction
        A / E(B-V), on the scale of the Schlegel et al. map.
    vega_offset
        An AB magnitude less the Vega magnitude.
    edges, response
        The photon response in equal bins between two wavelengths. A preset's bands have none,
        since their models come with astroclust.
    """

    curve: str
    wavelength: float
    extinction: float
    vega_offset: float
    edges: tuple[float, ...] = ()
    response: tuple[float, ...] = field(default=(), repr=False)

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Wavelengths in Å, and the photon response at each."""
        if not self.response:
            return read_band(self.curve).table()
        return _bin_centers(self.edges), np.array(self.response)


@dataclass(frozen=True)
class Filters:
    """A photometric system."""

    #: A preset's name, or "curves" where the user gave any.
    name: str
    #: The other names that users give to surveys taken through these filters.
    surveys: tuple[str, ...]
    #: Blue to red.
    bands: Mapping[str, Band]
    #: The band in which brightness is judged, and as a rule that of `mag_total`.
    total_band: str = "i"
    #: The bands that the colour model does without, and why.
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def extinction(self) -> dict[str, float]:
        return {name: band.extinction for name, band in self.bands.items()}

    @property
    def wavelengths(self) -> dict[str, float]:
        return {name: band.wavelength for name, band in self.bands.items()}

    @property
    def stored(self) -> str:
        """What a catalog keeps: a preset's name, or else JSON that holds the curves."""
        return self.name if self.surveys else json.dumps(asdict(self), separators=(",", ":"))


def read_band(curve: str | os.PathLike[str]) -> Band:
    """A filter, from a file of wavelength (Å) and photon response, or by its name in a library.

    Raises
    ------
    UsageError
        If there is no such file or filter, or the curve is not one that a model can be made for.
    """
    path = Path(curve).expanduser()
    if path.is_file():
        return _band(path.name, str(curve), *_read_file(path))
    name = library_name(str(curve))
    return _band(name, name, *_read_library(name))


def library_name(name: str) -> str:
    """A filter's name as its library spells it."""
    names = {known.lower(): known for known in (*_names_in("sedpy"), *_names_in("speclite"))}
    if name.lower() in names:
        return names[name.lower()]
    close = [names[key] for key in difflib.get_close_matches(name.lower(), names, 5, 0.7)]
    hint = f"Close names: {', '.join(close)}." if close else "Names are like hsc-r or wise_w1."
    raise UsageError(f"{name} is neither a file nor a filter of speclite or sedpy. {hint}")


def _names_in(library: str) -> list[str]:
    # Found without importing the library, which takes a second.
    spec = find_spec(library)
    assert spec and spec.origin
    files = Path(spec.origin).parent.glob("data/filters/*")
    return sorted(file.stem for file in files if file.suffix in (".ecsv", ".par"))


def _read_library(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name in _names_in("speclite"):
        from speclite.filters import load_filter

        curve = load_filter(name)
        return curve.wavelength, curve.response
    from sedpy.observate import Filter

    curve = Filter(name)
    return curve.wavelength, curve.transmission


def _read_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Wavelengths in Å and the photon response, from text or from a VOTable of SVO's."""
    if path.stat().st_size > _LARGEST_FILE_BYTES:
        raise UsageError(f"{path} is too large to be a filter curve.")
    text = path.read_text("utf-8-sig", "replace")
    header, rows = _read_votable(path) if "<VOTABLE" in text else _read_text(path, text)
    if len(rows) < 2:
        raise UsageError(f"{path} is not a text table of wavelength (Å) and response.")
    wavelength, response = np.transpose(sorted(rows, key=lambda row: row[0]))
    # A unit after a number, as in "FWHM 90 nm", is that number's.
    header = re.sub(r"\d ?(nm|[uµμ]m|micron|Å)", "", header)
    stated = [scale for word, scale in _ANGSTROMS_IN.items() if re.search(word, header)]
    # A header that names two units, as in "converted from nm to Angstrom", settles nothing.
    if len(stated) == 1:
        wavelength = wavelength * stated[0]
    if re.search(r"(?i)(?<!dark.)\benergy\b", header) and "photon" not in header.lower():
        response = response / wavelength
    return wavelength, response


def _read_votable(path: Path) -> tuple[str, list[list[float]]]:
    from astropy.io import votable

    try:
        # SVO's unit Angstrom is deprecated in the standard.
        with warnings.catch_warnings(action="ignore"):
            document = votable.parse(path, verify="ignore")
        table = document.get_first_table()
        points = [table.array[field.ID].filled(np.nan) for field in table.fields[:2]]
        rows = np.column_stack([points[0], points[1]]).astype(float)
    except (ValueError, IndexError, TypeError) as error:
        raise UsageError(f"{path} is not a VOTable of wavelength and response: {error}") from None
    # SVO's detector type 0 counts energy, and 1 photons.
    is_energy = any(
        (param.name, str(param.value)) == ("DetectorType", "0")
        for param in document.iter_fields_and_params()
        if isinstance(param, votable.tree.Param)
    )
    header = f"{table.fields[0].unit} {'energy' * is_energy}"
    return header, rows[np.isfinite(rows).all(axis=1)].tolist()


def _read_text(path: Path, text: str) -> tuple[str, list[list[float]]]:
    """The words above the numbers, and two columns. A third, such as an error, is passed over."""
    header, rows = "", list[list[float]]()
    for number, line in enumerate(text.splitlines(), 1):
        body = line.partition("#")[0]
        cells = re.findall(r'[^\s;|"]+', re.sub(r",+(?!\d)|(?<!\d),", " ", body))
        # Where something else parts the columns, a comma is a decimal mark.
        cells = cells[0].split(",") if len(cells) == 1 else [c.replace(",", ".") for c in cells]
        try:
            row = list(map(float, cells))
        except ValueError:
            row = []
        if not rows and not row and not re.match(r"[\d.]+$", cells[0] if cells else ""):
            header += line + "\n"
        elif cells:
            if len(row) not in ((len(rows[0]),) if rows else (2, 3)):
                raise UsageError(
                    f"{path}, line {number}: a filter curve has two numbers a line, the "
                    "wavelength in Å and the response."
                )
            if not (row[0] > 0 and np.isfinite(row).all()):
                raise UsageError(f"{path}, line {number}: {line.strip()} is no point of a curve.")
            rows.append(row)
    # EAZY's curves begin each line with its number.
    is_numbered = all(len(row) == 3 and row[0] == n for n, row in enumerate(rows, 1))
    return header, [row[1:] if is_numbered else row[:2] for row in rows]


def _band(name: str, source: str, wavelength: np.ndarray, response: np.ndarray) -> Band:
    fine = np.linspace(wavelength[0], wavelength[-1], 50_000)
    area = np.cumsum(np.interp(fine, wavelength, response.clip(0)))
    if not (area[-1] > 0 and fine[-1] > fine[0]):
        raise UsageError(f"The filter curve {source} lets no light through.")
    ends = np.interp([_NEGLIGIBLE_TAIL, 1 - _NEGLIGIBLE_TAIL], area / area[-1], fine)
    edges = tuple(ends.round(1).tolist())
    binned = np.diff(np.interp(np.linspace(ends[0], ends[1], _BINS + 1), fine, area))
    wavelength, response = _bin_centers(edges), (binned / binned.max()).round(4)
    mean = np.exp(np.average(np.log(wavelength), weights=response / wavelength))
    if not WAVELENGTH_RANGE[0] <= mean <= WAVELENGTH_RANGE[1]:
        raise UsageError(
            f"The filter curve {source} lies at {mean:.5g} Å, and the colour models reach from "
            f"{WAVELENGTH_RANGE[0]:.0f} to {WAVELENGTH_RANGE[1]:.0f} Å. Give the wavelengths in Å "
            "(1 nm is 10 Å, 1 µm is 10000 Å) as the first column, or leave the filter out."
        )
    return Band(
        curve=name,
        wavelength=round(float(mean)),
        extinction=round(_extinction(wavelength, response), 3),
        vega_offset=round(_vega_offset(wavelength, response), 3),
        edges=edges,
        response=tuple(response.tolist()),
    )


def _bin_centers(edges: tuple[float, ...]) -> np.ndarray:
    return np.linspace(edges[0], edges[1], 2 * _BINS + 1)[1::2]


def _extinction(wavelength: np.ndarray, response: np.ndarray) -> float:
    """As Schlafly & Finkbeiner 2011 compute it, with a black body in place of their star."""
    from scipy.interpolate import CubicSpline

    law = CubicSpline(_DUST_WAVENUMBERS, _DUST_EXTINCTIONS, bc_type="natural")
    photons = wavelength**-4 / np.expm1(_SECOND_RADIATION_CONSTANT / (wavelength * _SOURCE_KELVIN))
    mean = np.average(law(1e4 / wavelength), weights=photons * response)
    return float(mean / law(1) * _EXTINCTION_AT_1_MICRON)


def _vega_offset(wavelength: np.ndarray, response: np.ndarray) -> float:
    """The AB magnitude of Vega."""
    from sedpy.reference_spectra import vega

    vega_wavelength, f_lambda = vega.T
    weight = np.interp(vega_wavelength, wavelength, response, left=0, right=0) / vega_wavelength
    f_nu = f_lambda * vega_wavelength**2 / _AB_ZERO_POINT
    mean = np.trapezoid(f_nu * weight, vega_wavelength) / np.trapezoid(weight, vega_wavelength)
    return float(-2.5 * np.log10(mean))
