"""Right ascension and declination, from degrees, hours, radians or sexagesimal."""

import re

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest.files.cells import ColumnPiece
from astroclust.ingest.files.choices import Choice, option
from astroclust.ingest.files.raw import RawTable

#: How files spell each unit.
_SPELLINGS = {
    "degrees": r"d|dd+(\.d+)?|°|(decimal )?deg(rees?|s)?|d+[: ]?m+[: ]?s.*",
    "hours": r"h|hh(\.h+)?|hrs?|(decimal )?hours?|hourangle|h+[: ]?m+[: ]?s.*",
    "radians": r"rad(ians?)?",
}
_DEGREES_PER = {"degrees": 1.0, "hours": 15.0, "radians": 180 / np.pi}
#: Matched over a whole column at once; astropy's `Angle` parses one value at a time.
_SEXAGESIMAL = (
    r"^(?P<sign>[-+]?)\s*(?P<whole>\d{1,3})(?P<mark>\s*[:hHdD°]\s*|\s+)(?P<minutes>\d\d?(?:\.\d*)?)"
    r"(?:(?:\s*[:mM'′’]\s*|\s+)(?P<seconds>\d\d?(?:\.\d*)?)\s*(?:[sS\"″”]|'')?|\s*[mM'′’])?$"  # noqa: RUF001
)
#: Hours and minutes of RA in a name such as 3XMM J001115.5+005152.
_DESIGNATION = re.compile(r"J ?(\d\d)(\d\d)(?:\d\d)?(?:\.\d+)?[-+]\d\d")
#: Numbers that catalogs write for an unknown angle.
_PLACEHOLDERS = (-999, -999.9, -999.99, -9999, -99999, 999, 999.9, 999.99, 9999)


class Angle:
    """Reads `ra` or `dec` piece by piece, in degrees."""

    def __init__(self, table: RawTable, ours: str, choice: Choice, *, vetted: bool) -> None:
        """`vetted` says that the whole column has passed its checks before."""
        self.table, self.ours, self.choice = table, ours, choice
        self._vetted = vetted
        parts = choice.columns
        self.has_sign = ours == "dec" and (
            len(parts) == 4 or (len(parts) == 3 and bool(re.search("-$|sign", parts[0].key)))
        )
        if not choice.by_user and re.search(r"\bB?1950\b", parts[self.has_sign].description):
            raise AstroclustError(
                f"{table.name}, column {choice.theirs}: the positions are for equinox B1950. "
                f"Convert them to J2000, or name J2000 columns with --column {ours}=NAME."
            )
        stated = choice.given_unit or parts[self.has_sign].unit or choice.implied_unit
        known = (n for n, form in _SPELLINGS.items() if re.fullmatch(form, stated.lower()))
        self.unit = next(known, "")
        if (stated and not self.unit) or (ours == "dec" and self.unit == "hours"):
            raise AstroclustError(
                f"{table.name}: {stated!r} is not a unit for {ours} (column {choice.theirs}). "
                f"Give one, as in {self._option('deg')}; there are deg, rad and, for ra, hours."
            )
        if not self.unit and parts[0].key in ("radeg", "radegrees"):
            self.unit = "degrees"
        self.sexagesimal_unit = self.unit or ("hours" if ours == "ra" else "degrees")
        self.how = f"sexagesimal {self.sexagesimal_unit}" if len(parts) > 1 else self._decimal_unit
        self.restart()

    def restart(self) -> None:
        """Forget what was learnt from the values, before they are read again."""
        # The range and count of the decimal values, which may betray hours or radians.
        self._low, self._high, self._count = np.inf, -np.inf, 0
        # Counts of Dec degrees that are 0, signed 0 and -1, which may betray a lost sign.
        self._unsigned_zeros, self._signed_zeros, self._just_south = 0, 0, 0
        self._named_in_degrees = False

    @property
    def _decimal_unit(self) -> str:
        return self.unit or "degrees"

    def _option(self, unit: str) -> str:
        return option(self.ours, f"{self.choice.theirs}:{unit}")

    def __call__(self, parts: list[ColumnPiece]) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            degrees = self._from_parts(parts) if len(parts) > 1 else self._from_one(parts[0])
        first = parts[self.has_sign]
        if self.ours == "dec":
            first.refuse(np.abs(degrees) > 90, "is not a declination, -90 to 90 degrees.")
            return degrees
        first.refuse(
            (degrees < -180) | (degrees > 360),
            "is not a right ascension, 0 to 360 degrees or 0 to 24 hours, when read as "
            f"{self.how}. If the unit is wrong, give it, as in {self._option('deg')}.",
        )
        degrees = np.where(degrees < 0, degrees + 360, degrees)
        return np.where(degrees >= 360, 0.0, degrees)

    def _from_one(self, column: ColumnPiece) -> np.ndarray:
        values, other = column.numbers_where_possible()
        rounded = np.round(values, 2)
        absent = np.isin(rounded, _PLACEHOLDERS)
        if self.ours == "dec":
            absent |= np.isin(rounded, (-99, -99.9, -99.99))
        values[absent] = np.nan
        if (known := values[np.isfinite(values)]).size:
            self._low, self._high = min(self._low, known.min()), max(self._high, known.max())
            self._count += known.size
        degrees = values * _DEGREES_PER[self._decimal_unit]
        return np.where(other, self._from_text(column, other), degrees) if other.any() else degrees

    def _from_text(self, column: ColumnPiece, rows: np.ndarray) -> np.ndarray:
        import pyarrow as pa
        import pyarrow.compute as pc

        found = pc.extract_regex(column.plain_text, _SEXAGESIMAL)
        column.refuse(
            rows & np.asarray(found.is_null()),
            "is not an angle. Write it as 187.7059, 12:30:49.4 or 12h30m49.4s.",
        )
        sign, whole, mark, minutes, seconds = (part.fill_null("") for part in found.flatten())
        numbers = [
            np.asarray(pc.if_else(pc.equal(part, ""), "0", part).cast(pa.float64()))
            for part in (whole, minutes, seconds)
        ]
        in_hours = np.asarray(pc.match_substring_regex(mark, "[hH]"))
        in_degrees = np.asarray(pc.match_substring_regex(mark, "[dD°]"))
        if self.ours == "dec":
            column.refuse(in_hours, "is in hours, so it is not a declination.")
        elif self.unit == "degrees" and not self.choice.given_unit:
            column.refuse(
                rows & ~in_hours & ~in_degrees,
                "looks like hours, in a column of degrees. "
                f"Say which with {self._option('hours')} or {self._option('deg')}.",
            )
        unit = "degrees" if in_degrees.any() else self.sexagesimal_unit
        self.how = f"sexagesimal {unit}"
        scale = np.where(in_hours, 15, np.where(in_degrees, 1, _DEGREES_PER[self.sexagesimal_unit]))
        size = self._add_up([column] * 3, numbers)
        return np.where(np.asarray(pc.equal(sign, "-")), -size, size) * scale

    def _from_parts(self, parts: list[ColumnPiece]) -> np.ndarray:
        columns = parts[self.has_sign :]
        numbers = [column.numbers() for column in columns]
        absent = np.isnan(numbers[0]) | np.isin(numbers[0], _PLACEHOLDERS)
        columns[1].refuse(np.isnan(numbers[1]) & ~absent, "leaves the angle without its minutes.")
        numbers = [np.where(absent | np.isnan(part), 0, part) for part in numbers]
        # The sign bit tells -00 from 00; some tables put the sign on the first part that is not 0.
        negative = np.signbit(numbers[0])
        zero = (numbers[0] == 0) & ~absent
        leading = zero
        for column, part in zip(columns[1:], numbers[1:], strict=True):
            column.refuse((part < 0) & ~leading & ~negative, "is negative, in a positive angle.")
            negative = negative | (part < 0)
            leading = leading & (part == 0)
        if self.has_sign:
            parts[0].refuse(~parts[0].matches("^[-+\u2212]?$"), "is not a sign, + or -.")
            negative |= parts[0].matches("[-\u2212]")
        elif self.ours == "dec" and not self.choice.given_unit and not self._vetted:
            self._signed_zeros += int((zero & negative).sum())
            if not columns[0].is_text and columns[0].cells.dtype.kind != "f":
                columns[0].refuse(zero & (not self._signed_zeros), self._lost_sign)
            elif columns[0].is_text:
                self._signed_zeros += int((zero & columns[0].matches(r"^\+")).sum())
            self._unsigned_zeros += int(zero.sum())
            self._just_south += int((numbers[0] == -1).sum())
        size = self._add_up(columns, [np.abs(part) for part in numbers])
        size = np.where(absent, np.nan, size) * _DEGREES_PER[self.sexagesimal_unit]
        return np.where(negative, -size, size)

    @property
    def _lost_sign(self) -> str:
        return (
            "may have been -00, whose sign is lost when it is stored as a number. Export the table "
            f"with the signs or, if these rows are all northern, say {self._option('deg')}."
        )

    @staticmethod
    def _add_up(columns: list[ColumnPiece], numbers: list[np.ndarray]) -> np.ndarray:
        total = numbers[0]
        for place in range(1, len(numbers)):
            # 60.0 is what rounding makes of 59.97.
            columns[place].refuse(numbers[place] > 60, "has over 60 minutes or seconds.")
            columns[place - 1].refuse(
                (numbers[place - 1] % 1 > 0) & (numbers[place] > 0),
                "has a fraction before its last part, so it is not sexagesimal.",
            )
            total = total + numbers[place] / 60**place
        return total

    @property
    def may_be_hours(self) -> bool:
        """Whether nothing read so far shows that an RA is in degrees."""
        unproven = self.ours == "ra" and not self.unit and not self._named_in_degrees
        return unproven and self._count > 0 and self._low >= 0 and self._high <= 24

    def unit_error(self, evidence: str, unit: str = "hours") -> AstroclustError:
        """The error for an RA without a unit, where `evidence` points to `unit`."""
        return AstroclustError(
            f"{self.table.name}, column {self.choice.theirs}: there is no unit, and {evidence}. "
            f"Say which with {self._option(unit)} or {self._option('deg')}."
        )

    def compare_names(self, names: np.ndarray, ra: np.ndarray) -> None:
        """Names that are made from positions tell the unit."""
        if not self.may_be_hours:
            return
        matches = map(_DESIGNATION.search, names[:100])
        hours = np.array([int(m[1]) + int(m[2]) / 60 if m else np.nan for m in matches])
        as_degrees, as_hours = ((np.abs(ra[:100] / k - hours) < 0.05).sum() for k in (15, 1))
        if as_hours > as_degrees:
            raise self.unit_error("the objects' names show that the values are hours")
        self._named_in_degrees = as_degrees > as_hours

    def finish(self, dec: "Angle") -> None:
        """Check what only the whole column can show."""
        where = f"{self.table.name}, column {self.choice.theirs}"
        if self._unsigned_zeros >= 3 and self._just_south and not self._signed_zeros:
            raise AstroclustError(f"{where}: no 0 degrees has a sign, and some {self._lost_sign}")
        if not self.may_be_hours:
            return
        span = f"the values run from {self._low:g} to {self._high:g}"
        for unit, circle in (("hours", 24), ("rad", 2 * np.pi)):
            if self._count >= 10 and self._low < 0.1 * circle and 0.97 < self._high / circle <= 1:
                raise self.unit_error(f"{span}, as if they were not degrees", unit)
        if self._count >= 4 and dec._count:
            # Read as degrees, hours squeeze a patch of sky to a fifteenth of its width.
            width = (self._high - self._low) * np.cos(np.radians((dec._low + dec._high) / 2))
            if 0 < 3 * width < dec._high - dec._low:
                raise self.unit_error(f"{span}: as degrees, a narrow strip from north to south")
        self.table.notes.remark(
            f"Every {self.choice.theirs} is below 24 and was read as degrees; "
            f"for hours, use {self._option('hours')}"
        )
