"""Match a file's columns to ours, and stop wherever the match would be a guess."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.files import aliases, redshifts
from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.cells import keys_of
from astroclust.ingest.files.choices import (
    Choice,
    base_name,
    error_name,
    listing,
    option,
    parse_choice,
)
from astroclust.ingest.files.magnitudes import Magnitudes, is_band
from astroclust.ingest.files.matching import (
    Matching,
    filters_of,
    is_usual,
    match_screens,
    other_cameras,
    producer_by_columns,
    producer_by_names,
    take_sources,
)
from astroclust.ingest.files.quantities import conversion
from astroclust.ingest.files.raw import RawColumn, RawTable
from astroclust.ingest.producers import Producer

_WITH_MAGNITUDES = ("galaxies", "velocities", "attachments")
#: Names that are not known to be a position, but are worth suggesting in an error.
_LOOKS_LIKE = {
    "ra": r"(?i)^[\W_]?ra(?!d[^e]|n|t|w)|[\W_]ra(_?deg)?$|(?-i:[a-z]RA$)",
    "dec": r"(?i)^[\W_]?de(c|_?j|\d|_?deg)|[\W_]dec(_?deg)?$|(?-i:[a-z]D(EC|ec)$)",
}


@dataclass(frozen=True)
class Match:
    """How a table is to be read."""

    #: The source of each of our columns that the table has.
    choices: dict[str, Choice]
    producer: Producer | None = None
    #: The presets of its rows' filters, and whether the magnitudes are raw, if the producer tells.
    filters: tuple[str, ...] = ()
    is_raw: bool = False


class Matcher(Matching):
    """Fills `chosen`: with what the user gave, then from the producer's record and the aliases."""

    def __init__(
        self, table: RawTable, kind: Kind, given: Mapping[str, str], only: Collection[str] = ()
    ) -> None:
        """The arguments, here and in `match`, are those of `read`."""
        if kind not in aliases.NAMES:
            raise UsageError(f"Unknown kind of table {kind!r}. Use {', '.join(aliases.NAMES)}.")
        super().__init__(table, kind)
        self.names, self.only = aliases.NAMES[kind], only
        for ours, theirs in given.items():
            ours = ours.strip().lower()
            self._check_name(ours)
            self.chosen[ours] = parse_choice(table, ours, str(theirs))
        for ours in self.names:
            if only and ours not in only:
                self.chosen.setdefault(ours, None)

    def match(
        self,
        *,
        bands: Sequence[str] = (),
        producer: Producer | None = None,
        cameras: str | None = None,
    ) -> Match:
        by_columns = self._recognise(producer)
        for key, beside in aliases.MISLEADING.items():
            if all(map(self.named.first, beside.split())):
                self.by_key.pop(key, None)
        self._check_position_pair()
        self._spanning_headings()
        for ours in self.names:
            if ours in ("ra", "dec") and ours not in self.chosen:
                self._split_angle(ours)
            if ours != "mag_total":
                is_certain = by_columns or ours not in ("position_err_arcsec", aliases.MASS)
                take_sources(self, ours, with_units=is_certain)
            is_described = ours in self.chosen
            for rank in aliases.RANKS.get(ours, ()):
                self.take(ours, rank.split())
            if ends := aliases.PHRASE_ENDS.get(ours):
                phrase = re.compile(
                    rf"(?i)(?!.*(err|uncert|sigma|\bof ))\w.* ({ends})( ?[(\[].*)?$"
                )
                self.take(ours, [c.key for c in self.table.columns if phrase.match(c.name)])
            if ours in (*aliases.REDSHIFTS, "cz") and not is_described:
                redshifts.fill_from_rivals(self, ours)
        self._check_needed(("id",) if self.kind == "attachments" else ("ra", "dec"))
        if ("ra" in self.found) != ("dec" in self.found):
            self._check_needed(("ra", "dec"))
        is_raw = self._match_magnitudes(bands)
        self._match_redshifts()
        if self.kind == "candidates":
            self._match_candidates()
        self._match_errors()
        redshifts.require_spectroscopic(self)
        match_screens(self)
        found = self.found
        for ours, choice in found.items():
            if ours.endswith("_err") and ours.removesuffix("_err") not in found:
                raise UsageError(f"--column {ours} needs {ours.removesuffix('_err')} as well.")
            if choice.given_unit == "dered":
                found[ours], is_raw = replace(choice, dereddened=True), False
        filters: tuple[str, ...] = ()
        if self.producer and self.kind == "galaxies":
            filters = filters_of(self.producer, self.named)
            if cameras:
                found["cameras"] = other_cameras(self.producer, self.named, cameras)
        needed = [
            item for item in found.items() if not self.only or base_name(item[0]) in self.only
        ]
        choices = dict(sorted(needed, key=lambda item: item[1].columns[0].index))
        return Match(choices, self.producer if by_columns else None, filters, is_raw)

    def _recognise(self, producer: Producer | None) -> bool:
        """Find the producer. Gives whether the columns tell it, and not just the rows' names."""
        self.producer = producer or producer_by_columns(self.named)
        by_columns = self.producer is not None
        if not by_columns and self.kind == "candidates":
            self.producer = producer_by_names(self.named)
        if not self.producer:
            return False
        sign = "columns" if by_columns else "names"
        self.table.notes.remark(f"Recognised the {sign} of {self.producer.title}")
        hidden = list(keys_of(self.producer.ignored))
        if self.kind == "spectra":
            # The producer's photo-z must not be taken for a spectrum's under a name such as `z`.
            for source in self.producer.sources.get("z_phot", ()):
                if self.named.first(source.beside) and not self.named.first("zwarning specobjid"):
                    hidden += keys_of(source.names)
        for key in hidden:
            self.by_key.pop(key, None)
        return by_columns

    def _match_magnitudes(self, bands: Sequence[str]) -> bool:
        """Gives whether the magnitudes are known to be raw."""
        is_asked = any(map(is_band, self.found))
        if self.kind not in ("galaxies", "velocities") and not is_asked:
            return False
        magnitudes, before = Magnitudes(self, bands), dict(self.chosen)
        try:
            magnitudes.match()
            if self.kind != "galaxies":
                magnitudes.check_values()
        except AstroclustError as error:
            if self.kind == "galaxies" or is_asked:
                raise
            # A list of velocities can do without magnitudes.
            self.chosen = before
            self.table.notes.remark(f"No magnitudes are read: {str(error).rstrip('.')}")
        if self.kind == "galaxies":
            magnitudes.match_total()
            if not self.only:
                magnitudes.require_magnitudes()
            magnitudes.match_extinction()
        return magnitudes.is_raw

    def _match_redshifts(self) -> None:
        redshifts.match_bare_redshift(self)
        if self.kind not in ("spectra", "velocities"):
            return
        redshifts.match_bare_velocity(self)
        if self.kind == "spectra":
            redshifts.drop_needless_velocity(self)
        if not {"z_spec", "cz"} & set(self.found):
            raise self.refusal(
                "has no column of spectroscopic redshifts or velocities",
                f"Name it with --column z_spec=NAME or --column cz=NAME. It has: "
                f"{listing(self.table)}",
            )

    def _match_candidates(self) -> None:
        redshifts.label_known_redshifts(self)
        self._first_column_as_name()
        flux = self.found.get("flux")
        if flux and not flux.by_user and conversion(flux.unit, "erg/(s cm2)") is None:
            self._leave_out("flux", f"is in {flux.unit}, so it is not read as X-ray flux")
        for ours, unit, factor in (("luminosity", "erg/s", "1e44"), (aliases.MASS, "Msun", "1e14")):
            if (choice := self.found.get(ours)) and not is_usual(self, ours, choice, choice.unit):
                cure = option(ours, f"{choice.theirs}:{factor}")
                problem = f"is not in {unit} or a stated unit. Give its unit, as in {cure}"
                if choice.by_user:
                    raise AstroclustError(f"{self.table.name}: {choice.theirs} {problem}.")
                self._leave_out(ours, f"is not read, since it {problem}")

    def _leave_out(self, ours: str, why: str) -> None:
        self.table.notes.remark(f"{self.found[ours].theirs} {why}")
        self.chosen[ours] = self.chosen[f"{ours}_err"] = None

    def _first_column_as_name(self) -> None:
        """Whatever its heading, a first column of distinct words names the rows."""
        first = self.table.columns[0]
        is_free = all(first not in choice.columns for choice in self.found.values())
        if "name" in self.chosen or not is_free or first.length:
            return
        cells = self.named.sample(first)
        words = cells.text.to_numpy(zero_copy_only=False)
        are_words = cells.numbers_where_possible()[1].all() and not cells.matches("^.{200}").any()
        if are_words and len(np.unique(words)) == len(words) > 1:
            self.chosen["name"] = Choice((first,))

    def _check_name(self, ours: str) -> None:
        value = ours.removesuffix("_err")
        if ours in self.names or (value in self.names and value in aliases.WITH_ERRORS):
            return
        bands = self.kind in _WITH_MAGNITUDES
        is_extinction = self.kind == "galaxies" and re.fullmatch(r"extinction_[a-z0-9]+", ours)
        if not (bands and is_band(value)) and not is_extinction:
            known = [*self.names, *(f"{n}_err" for n in self.names if n in aliases.WITH_ERRORS)]
            if bands:
                known += ["mag_<band>", "mag_<band>_err"]
            raise UsageError(
                f"--column {ours}=...: {self.kind} have no {ours!r}. The form is "
                f"--column OURS=THEIRS, where OURS is one of {', '.join(known)}."
            )

    def _resembling(self, ours: str) -> list[RawColumn]:
        """The columns whose names, and first values too, could be those of a J2000 position."""
        return [
            column
            for column in self.unused(self.by_key)
            if re.search(_LOOKS_LIKE[ours], column.name) and "1950" not in column.key
            for values in [self.named.sample(column).numbers_where_possible()[0]]
            if 2 * (abs(values) > (360 if ours == "ra" else 90)).sum() <= len(values)
        ]

    def _check_position_pair(self) -> None:
        """With ra=RA_BCG alone, dec must not fall to DEC_Xray."""
        for given, other in (("ra", "dec"), ("dec", "ra")):
            choice = self.chosen.get(given)
            if not choice or other in self.chosen or len(choice.columns) > 1:
                continue
            usual = choice.columns[0].key in aliases.RANKS[given][0].split()
            if not usual and len(rivals := self._resembling(other)) > 1:
                raise self.refusal(
                    f"has several columns that could be the {other} of {choice.theirs}",
                    "Choose with " + " or ".join(option(other, c.label) for c in rivals[:4]),
                )

    def _split_angle(self, ours: str) -> None:
        for form in aliases.SPLIT[ours]:
            parts = self.unused(form)
            if [part.key for part in parts] in (list(form), list(form[:2])):
                signs = self.unused(aliases.SIGNS)[:1] if ours == "dec" else []
                self.chosen[ours] = Choice((*signs, *parts))
                return

    def _spanning_headings(self) -> None:
        """Headings over three columns each: `RA;;;Dec;;`, or centred as in `;RA;;;Dec;`."""
        headings = {
            ours: self.unused(" ".join(aliases.RANKS[ours]).split()) for ours in _LOOKS_LIKE
        }
        if any(ours in self.chosen or len(named) != 1 for ours, named in headings.items()):
            return
        readings = []
        for shift in range(3):
            spans = {
                ours: tuple(c for c in self.table.columns if 0 <= c.index + shift - head.index < 3)
                for ours, (head,) in headings.items()
            }
            if all(sum(not column.name for column in span) == 2 for span in spans.values()):
                readings.append({ours: Choice(span) for ours, span in spans.items()})
        if len(readings) > 1:
            raise self.refusal(
                "has headings for ra and dec that span several columns",
                "Give the columns by number, as in "
                + " ".join(option(ours, choice.theirs) for ours, choice in readings[0].items()),
            )
        self.chosen.update(*readings)

    def _check_needed(self, needed: tuple[str, ...]) -> None:
        absent = [ours for ours in needed if ours not in self.found]
        if not absent:
            return
        if not any(column.name for column in self.table.columns):
            raise self.refusal(
                "has no header line that names each of its columns",
                "Give them by number, from 1, as in "
                + " ".join(f"--column {ours}=N" for ours in absent)
                + f". Its first row is: {self._first_row()}",
            )
        guesses = {ours: self._resembling(ours) if ours != "id" else [] for ours in absent}
        options = [
            option(ours, like[0].label if like else "NAME") for ours, like in guesses.items()
        ]
        raise self.refusal(
            f"has no column that is known to be {' or '.join(absent)}",
            f"Say which, as in {' '.join(options)}. It has: {listing(self.table)}",
        )

    def _first_row(self) -> str:
        for piece in self.table.pieces(range(min(len(self.table.columns), 20))):
            return ", ".join(f"{i + 1}: {str(cells[0])[:30]}" for i, cells in piece.cells.items())
        return "empty"

    def _match_errors(self) -> None:
        """Find the error of each chosen column that may have one."""
        for name, choice in self.found.items():
            ours = base_name(name)
            if not (ours in aliases.WITH_ERRORS or is_band(ours)) or choice.element is not None:
                continue
            column = choice.columns[0]
            keys = [form.format(column.key) for form in aliases.ERROR_FORMS.split()]
            keys.append(aliases.ERRORS.get(column.key, ""))
            own = ours.replace("_", "")
            if own not in self.by_key and name == ours:
                keys.append(own + "err")
            # CfA's velocity lists put `sig` straight after the velocity.
            if ours == "cz" and any(c.index == column.index + 1 for c in self.unused(["sig"])):
                keys.append("sig")
            for key in keys:
                self.take(error_name(name), [key])
