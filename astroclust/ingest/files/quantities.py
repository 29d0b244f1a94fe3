"""Magnitudes, redshifts, velocities and fluxes: their units, their range, their signs for none."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest.files.cells import ColumnPiece, keys_of
from astroclust.ingest.files.choices import Choice, option
from astroclust.ingest.files.raw import RawTable
from astroclust.ingest.producers import PRODUCERS, Producer
from astroclust.photometry import MAG_PER_LN_FLUX

#: The AB magnitude of 1 Jy (Oke & Gunn 1983).
_AB_MAG_OF_JANSKY = 8.9
#: The AB magnitude of a unit of flux, as SDSS defines the maggy.
_AB_ZERO_POINTS = {"nanomaggies": 22.5, "nanomaggy": 22.5, "nmgy": 22.5, "maggies": 0, "mgy": 0}

#: Numbers that catalogs write for "none".
_NINES = (99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999)
_NINES_FROM_999 = tuple(value for value in _NINES if value >= 999)
_NINES_FROM_9999 = tuple(value for value in _NINES if value >= 9999)
_SMALL_NINES = (9.9, 9.99, 9.999, 9.9999)
#: km/s. These are real velocities too, so they mean "none" only where a file is full of them.
_DOUBTFUL_CZ = (-99.99, -99.9, -99, -9, -1, 99, 99.9, 99.99, 999, 9999)

#: mag. A column that is mostly brighter holds redshifts or fluxes.
_BRIGHTEST_USUAL_MAG = 6
#: mag. A column of which a fifth is fainter holds fluxes.
_FAINTEST_USUAL_MAG = 35
#: km/s. A column that is mostly above this is in m/s.
_HIGHEST_USUAL_CZ = 450_000
#: km/s. A column of which a tenth is below this holds redshifts.
_LOWEST_USUAL_CZ = 7


def _among(values: np.ndarray, marks: tuple[float, ...]) -> np.ndarray:
    """Equal to a mark, in double or in single precision."""
    both = np.concatenate([marks, np.array(marks, dtype=np.float32)])
    # Each mark costs a pass over the values, and most lie outside their range.
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return np.isin(values, both[(both >= low) & (both <= high)])


def _no_redshift(z: np.ndarray) -> np.ndarray:
    return (z == 0) | _among(z, (-1, -9)) | _among(np.abs(z), _NINES + _SMALL_NINES)


def _cz_placeholders(cz: np.ndarray) -> tuple[float, ...]:
    """The doubtful velocities that occur thrice, and more often than all others within 50 km/s."""
    found = []
    for value in _DOUBTFUL_CZ:
        count = _among(cz, (value,)).sum()
        nearby = (np.abs(cz - value) < 50).sum() - count
        if count >= 3 and count > nearby:
            found.append(value)
    return tuple(found)


@dataclass(frozen=True)
class Rule:
    """The range that a quantity may have, in our unit, and the values that stand for none."""

    what: str
    low: float
    high: float
    means_none: Callable[[np.ndarray], np.ndarray]
    unit: str = ""


_MAGNITUDE = Rule(
    "an apparent magnitude",
    0,
    60,
    # The bounds take in a 99 or a -9999 from which extinction was subtracted; 37.5 is DES's mark.
    lambda m: (
        (m <= -90)
        | ((m >= 90) & (m <= 100))
        | _among(m, (0, -1, -9, -9.9, -9.99, -9.999, 37.5, *_NINES))
    ),
)
_ESTIMATE = Rule("a redshift", 0, 10, lambda z: ((z <= 0) & (z > -0.5)) | _no_redshift(z))
_REDSHIFT_ERROR = Rule("a redshift error", 0, 90, lambda e: (e <= 0) | _no_redshift(e))
_FLUX = Rule(
    "an X-ray flux", 0, 1e-6, lambda f: (f <= 0) | _among(f, (99, 999, 9999)), "erg/(s cm2)"
)
_LUMINOSITY = Rule("an X-ray luminosity", 0, np.inf, lambda power: power <= 0, "erg/s")
_MASS = Rule("a mass", 0, np.inf, lambda mass: mass <= 0, "Msun")
_RULES = {
    "z_phot": _ESTIMATE,
    "z_known": _ESTIMATE,
    # A fit that fails may end just below the range.
    "z_spec": Rule("a redshift", -0.02, 15, lambda z: ((z < -0.02) & (z > -0.5)) | _no_redshift(z)),
    "z_phot_err": _REDSHIFT_ERROR,
    "z_spec_err": _REDSHIFT_ERROR,
    "cz": Rule(
        "a velocity",
        -6000,
        3e6,
        lambda v: _among(v, (0, 99999, 999999)) | ((v <= -999) & _among(-v, _NINES)),
        "km/s",
    ),
    "cz_err": Rule(
        "a velocity error", 0, 3e6, lambda e: (e <= 0) | _among(e, _NINES_FROM_9999), "km/s"
    ),
    "ebv": Rule("a reddening E(B-V)", 0, 90, lambda e: (e < 0) | _among(e, _NINES)),
    "position_err_arcsec": Rule(
        "a position error", 0, 7200, lambda e: (e <= 0) | _among(e, _NINES_FROM_999), "arcsec"
    ),
    "flux": _FLUX,
    "flux_err": _FLUX,
    "luminosity": _LUMINOSITY,
    "luminosity_err": _LUMINOSITY,
    "m500_known_msun": _MASS,
    "m500_known_msun_err": _MASS,
}
_EXTINCTION = Rule("an extinction", 0, 90, lambda a: (a < 0) | _among(a, _NINES))
_MAGNITUDE_ERROR = Rule("a magnitude error", 0, 90, lambda e: (e < 0) | (e >= 90))


def known_values(ours: str, column: ColumnPiece) -> np.ndarray:
    """A column's numbers if it were `ours`, unconverted, and NaN for words and signs of none."""
    values = column.numbers_where_possible()[0]
    none = np.isinf(values) | _RULES.get(ours, _MAGNITUDE).means_none(values)
    return np.where(none, np.nan, values)


def is_in_range(ours: str, values: np.ndarray) -> bool:
    """Whether none of the known values would be refused."""
    return not ((values < _RULES[ours].low) | (values > _RULES[ours].high)).any()


def holds_counts(redshifts: np.ndarray) -> bool:
    """Whether supposed redshifts are all whole numbers, as counts and flags are."""
    known = redshifts[np.isfinite(redshifts)]
    return len(known) > 1 and bool((known == np.round(known)).all())


def conversion(unit: str, target: str) -> float | None:
    """The factor from a unit as files spell it to ours; None if there is none."""
    spelled = unit.replace("ergs", "erg").replace("/sec", "/s").replace("µ", "u").replace("μ", "u")
    if not unit or spelled.lower() in (target.lower(), "cgs"):
        return 1.0
    if len(unit) > 60:
        return None
    from astropy import units

    for style in ("generic", "cds", "fits", "vounit"):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                parsed = units.Unit(spelled, format=style)
                # A bare factor such as 1e-14 scales our own unit.
                factor = float(parsed.to(target) if parsed.bases else parsed.scale)
        except (ValueError, TypeError, ArithmeticError, AttributeError):
            continue
        return factor if 0 < factor < np.inf else None
    return None


class Quantity:
    """Reads one of our numeric columns piece by piece."""

    def __init__(self, table: RawTable, ours: str, choice: Choice, of: "Quantity | None") -> None:
        """`of` is the value whose error this is."""
        self.table, self.ours, self.choice, self.of = table, ours, choice, of
        self.rule = _RULES.get(ours) or (_MAGNITUDE_ERROR if of else _MAGNITUDE)
        if ours.startswith("extinction_"):
            self.rule = _EXTINCTION
        self._is_transmission = self.rule is _EXTINCTION and "transm" in choice.columns[0].key
        self.factor = 1.0
        #: Set where magnitudes, or their errors, are made from fluxes.
        self.zero_point: float | None = None
        #: The velocities that stand for "none" in this file; None until a piece has shown them.
        self.cz_placeholders: tuple[float, ...] | None = None
        self._example = ""
        self.how = self.rule.what.split(" ", 1)[1]
        if self._is_transmission:
            self.how += " from transmission"
        unit = choice.unit
        if self.rule is _MAGNITUDE:
            self._set_zero_point(unit)
            self.how = self.how.removeprefix("apparent ")
            if choice.dereddened:
                self.how = f"dereddened {self.how}"
        elif self.rule is _MAGNITUDE_ERROR:
            assert of
            self._set_error_form(of)
        elif self.rule.unit:
            # An error is in its value's unit, unless it has one of its own.
            unit = unit or (of.choice.unit if of else "")
            factor = conversion(unit, self.rule.unit)
            if factor is None:
                raise self._wrong_unit(self.rule.unit)
            self.factor = factor
            self.how = self.rule.unit + (f", from {unit}" if factor != 1 else "")
        elif choice.given_unit or (ours.startswith("z_") and "km" in unit):
            raise AstroclustError(
                f"{table.name}: {ours} takes no unit, but column {choice.theirs} has {unit!r}. "
                "Velocities go in --column cz=NAME."
            )

    def _wrong_unit(self, example: str) -> AstroclustError:
        return AstroclustError(
            f"{self.table.name}: {self.choice.unit!r} is not a unit for {self.ours} (column "
            f"{self.choice.theirs}). Give one, as in "
            f"{option(self.ours, f'{self.choice.theirs}:{example}')}, "
            f"or leave it out with --column {self.ours}=none."
        )

    def _set_error_form(self, magnitude: "Quantity") -> None:
        """Settle whether a band's errors are in mag, in flux, inverse variances or S/N."""
        choice, key = self.choice, self.choice.columns[0].key
        value_column = magnitude.choice.columns[0]
        hint = choice.given_unit or key
        self.error_form = next((form for form in ("ivar", "snr") if form in hint), "")
        in_mag = choice.unit == "mag" or ("mag" in key and "mag" not in value_column.key)
        is_flux = magnitude.zero_point is not None and not in_mag
        unit_matters = choice.given_unit or (is_flux and not self.error_form and value_column.unit)
        allowed = ("", "mag", "ivar", "snr", magnitude.choice.unit, value_column.unit)
        if unit_matters and choice.unit not in allowed:
            raise self._wrong_unit(magnitude.choice.unit or "mag")
        self.zero_point = magnitude.zero_point if is_flux else None
        forms = {"ivar": "inverse variance", "snr": "signal to noise", "": "flux error"}
        if self.error_form or is_flux:
            self.how += f" from {forms[self.error_form]}"

    def _set_zero_point(self, unit: str) -> None:
        if match := re.fullmatch(r"zp\s*=?\s*(-?\d{1,2}(\.\d*)?)", unit.lower()):
            self.zero_point = float(match[1])
        elif unit.lower() in _AB_ZERO_POINTS:
            self.zero_point = _AB_ZERO_POINTS[unit.lower()]
        elif unit.endswith("Jy") and (jansky := conversion(unit, "Jy")):
            self.zero_point = _AB_MAG_OF_JANSKY - 2.5 * np.log10(jansky)
        elif not re.fullmatch(r"|ab|vega|dered|(ab ?)?mag(s|nitudes?)?( ?\(?ab\)?)?", unit.lower()):
            raise self._wrong_unit("mag")
        if self.zero_point is not None:
            self.how = f"magnitude from flux, zero point {self.zero_point:g}"

    def __call__(
        self, column: ColumnPiece, value: ColumnPiece | None, unwanted: np.ndarray | bool = False
    ) -> np.ndarray:
        """`value` is the piece whose errors `column` holds. `unwanted` rows may hold any number."""
        values = column.numbers()
        with np.errstate(all="ignore"):
            if self.rule is _MAGNITUDE_ERROR and value is not None:
                values = self._magnitude_errors(values, value)
            elif self._is_transmission:
                values = 2.5 * np.log10(1 / values)
            elif self.zero_point is not None:
                self.table.notes.count(
                    f"{self.ours}: fluxes of zero or less, which have no magnitude",
                    column.lines[values <= 0],
                )
                values = self.zero_point - 2.5 * np.log10(np.where(values > 0, values, np.nan))
            none = np.isinf(values) | self.rule.means_none(values)
            if self.ours == "cz":
                if self.cz_placeholders is None:
                    self.cz_placeholders = _cz_placeholders(values)
                none |= _among(values, self.cz_placeholders)
            self._note(column, values, none)
            values[none] = np.nan
            values *= self.factor
        values[unwanted & ((values < self.rule.low) | (values > self.rule.high))] = np.nan
        self._check_range(column, values)
        return values

    def _note(self, column: ColumnPiece, values: np.ndarray, none: np.ndarray) -> None:
        if none.any():
            self._example = self._example or f"{values[none][0]:g}"
            self.table.notes.count(
                f"{self.ours}: values such as {self._example} taken as missing", column.lines[none]
            )

    def _magnitude_errors(self, errors: np.ndarray, value: ColumnPiece) -> np.ndarray:
        if self.error_form == "snr":
            return MAG_PER_LN_FLUX / errors
        if self.error_form == "ivar":
            errors = errors**-0.5
        if self.zero_point is None:
            return errors
        fluxes = value.numbers()
        return MAG_PER_LN_FLUX * errors / np.where(fluxes > 0, fluxes, np.nan)

    def _check_range(self, column: ColumnPiece, values: np.ndarray) -> None:
        rule, ours, theirs = self.rule, self.ours, self.choice.theirs
        fix = f"Correct it, or leave the column out with --column {ours}=none."
        if rule is _MAGNITUDE and self.zero_point is None:
            fix += f" For fluxes, give the unit, as in {option(ours, theirs + ':nanomaggies')}."
        elif rule is _FLUX:
            fix += f" If it has another unit, give that, as in {option(ours, theirs + ':1e-14')}."
        elif ours == "z_spec":
            fix += f" For velocities, use {option('cz', theirs)}."
        span = f"{rule.low:g} to {rule.high:g} {rule.unit}".strip()
        column.refuse(
            (values < rule.low) | (values > rule.high), f"is not {rule.what}, {span}. {fix}"
        )

    def check_typical(self, column: ColumnPiece, values: np.ndarray) -> None:
        """Refuse a column whose values, each possible, are together those of something else."""
        ours, theirs, known = self.ours, self.choice.theirs, np.isfinite(values)
        if self.choice.given_unit or self.zero_point is not None:
            return
        n = known.sum()

        def refuse(odd: np.ndarray, most: float, problem: str, *cures: str) -> None:
            options = (option(*cure.format(ours, theirs).split("=", 1)) for cure in cures)
            if odd.sum() > most:
                column.refuse(odd, f"is {problem}. Say what it holds: {' or '.join(options)}.")

        if ours in ("z_spec", "z_known") and holds_counts(values):
            problem = "a whole number, like all the column: a count or a flag, not a redshift"
            refuse(known, 0, problem, "{0}=NAME", "{0}=none")
        if self.rule is _MAGNITUDE:
            cures = "{0}={1}:nanomaggies", "{0}={1}:mag"
            problem = "too bright for a galaxy, like most of the column"
            refuse(
                values < _BRIGHTEST_USUAL_MAG, n / 2, problem, "z_spec={1}", "z_phot={1}", *cures
            )
            problem = "too faint for a magnitude, like much of the column"
            refuse(values > _FAINTEST_USUAL_MAG, n / 5, problem, *cures)
        if ours == "cz" and not self.choice.unit:
            problem = "too large for km/s, like most of the column"
            refuse(values > _HIGHEST_USUAL_CZ, n / 2, problem, "cz={1}:m/s", "cz={1}:km/s")
        if ours == "cz":
            # Some lists give a velocity for near galaxies and a redshift for far ones.
            small, most = np.abs(values) < _LOWEST_USUAL_CZ, min(n - 1, 2 + n / 10)
            problem = "too small for km/s, like much of the column"
            refuse(
                small,
                most,
                problem,
                *["z_spec={1}"] * is_in_range("z_spec", values[small]),
                "cz={1}:km/s",
            )


def named_by(producer: Producer, names: np.ndarray) -> np.ndarray:
    """Whether each name is one that the producer gives."""
    pattern = re.compile(producer.name_pattern)
    return np.array([pattern.match(name) is not None for name in names], bool)


def as_sigma(
    table: RawTable, choice: Choice, errors: np.ndarray, names: np.ndarray, maker: Producer | None
) -> np.ndarray:
    """The errors as 1 sigma on each axis. The table's notes say what was converted.

    A column counts as a producer's only under that producer's name for it, so that errors
    which a user or an export has converted already are left alone. In a list that joins several
    catalogs, each row's name tells its producer.
    """
    key = choice.columns[0].key
    for producer in PRODUCERS.values():
        if not (form := producer.position_error):
            continue
        is_in_unit = not form.unit or (choice.unit and conversion(choice.unit, form.unit) == 1)
        if key in keys_of(form.own_names):
            rows = np.ones(len(errors), bool)
        elif key in keys_of(form.names) and is_in_unit:
            rows = named_by(producer, names) | (producer is maker)
        else:
            continue
        if rows.any():
            errors = np.where(rows, errors / form.sigmas, errors)
            table.notes.remark(
                f"{choice.theirs} is {form.meaning}, so it is divided by {form.sigmas:.2f} "
                "for 1 sigma on each axis"
            )
    return errors
