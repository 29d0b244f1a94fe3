"""Match a file's columns to ours, and stop wherever the match would be a guess."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.files import aliases
from astroclust.ingest.files.aliases import BANDS, BARE, OWN, PHOTOMETRY, Kind, Photometry
from astroclust.ingest.files.choices import Choice, listing, option, parse_choice
from astroclust.ingest.files.raw import RawColumn, RawTable

#: Our choice (docs/limits.md).
MOST_BANDS = 100
_WITH_MAGNITUDES = ("galaxies", "velocities", "attachments")
#: Names that are not known to be a position, but are worth suggesting in an error.
_LOOKS_LIKE = {"ra": r"^_?ra(?!d[^e]|n|t|w)|ra(deg)?$", "dec": r"^_?de(c|j|\d|deg)|dec(deg)?$"}


def match_columns(table: RawTable, kind: Kind, given: Mapping[str, str]) -> dict[str, Choice]:
    """The source of each of our columns that the table has."""
    if kind not in aliases.NAMES:
        raise UsageError(f"Unknown kind of table {kind!r}. Use {', '.join(aliases.NAMES)}.")
    return _Matcher(table, kind, given).match()


def is_band(ours: str) -> bool:
    """Whether one of our names is the magnitude in a band, such as `mag_r`."""
    return bool(re.fullmatch(r"mag_[a-z0-9]+", ours)) and ours not in ("mag_total", "mag_err")


class _Matcher:
    """Fills `chosen`: first with what the user gave, then from the aliases."""

    def __init__(self, table: RawTable, kind: Kind, given: Mapping[str, str]) -> None:
        self.table, self.kind, self.names = table, kind, aliases.NAMES[kind]
        #: None marks a column that the user says is absent.
        self.chosen: dict[str, Choice | None] = {}
        self.by_key: dict[str, list[RawColumn]] = {}
        for column in table.columns:
            if column.name and not column.length:
                self.by_key.setdefault(column.key, []).append(column)
        for ours, theirs in given.items():
            ours = ours.strip().lower()
            self._check_name(ours)
            self.chosen[ours] = parse_choice(table, ours, str(theirs))

    def match(self) -> dict[str, Choice]:
        self._check_position_pair()
        self._spanning_headings()
        if {"brickid", "objid"} <= self.by_key.keys() and self.kind == "galaxies":
            # The Legacy Surveys count OBJID from 0 in each brick.
            del self.by_key["objid"]
        for ours in self.names:
            if ours in ("ra", "dec") and ours not in self.chosen:
                self._split_angle(ours)
            for rank in aliases.RANKS[ours]:
                self._take(ours, rank.split())
        self._check_needed(("id",) if self.kind == "attachments" else ("ra", "dec"))
        if ("ra" in self.found) != ("dec" in self.found):
            self._check_needed(("ra", "dec"))
        if self.kind in _WITH_MAGNITUDES:
            self._match_magnitudes()
        self._bare_redshift()
        if self.kind == "spectra" and "z_spec" in self.found:
            self.chosen["cz"] = self.chosen["cz_err"] = None
        if self.kind in ("spectra", "velocities") and not {"z_spec", "cz"} & set(self.found):
            raise self._refusal(
                "has no column of redshifts or velocities",
                f"Name it with --column z_spec=NAME or --column cz=NAME. It has: "
                f"{listing(self.table)}",
            )
        self._match_errors()
        found = self.found
        for ours in found:
            if ours.endswith("_err") and ours.removesuffix("_err") not in found:
                raise UsageError(f"--column {ours} needs {ours.removesuffix('_err')} as well.")
        for ours, choice in found.items():
            if choice.given_unit == "dered":
                found[ours] = replace(choice, dereddened=True)
        return dict(sorted(found.items(), key=lambda item: item[1].columns[0].index))

    @property
    def found(self) -> dict[str, Choice]:
        return {ours: choice for ours, choice in self.chosen.items() if choice}

    def _check_name(self, ours: str) -> None:
        value = ours.removesuffix("_err")
        if ours in self.names or (value in self.names and value in aliases.WITH_ERRORS):
            return
        bands = self.kind in _WITH_MAGNITUDES
        if not (bands and is_band(value)):
            known = [*self.names, *(f"{n}_err" for n in self.names if n in aliases.WITH_ERRORS)]
            if bands:
                known += ["mag_<band>", "mag_<band>_err"]
            raise UsageError(
                f"--column {ours}=...: {self.kind} have no {ours!r}. The form is "
                f"--column OURS=THEIRS, where OURS is one of {', '.join(known)}."
            )

    def _refusal(self, problem: str, fix: str) -> AstroclustError:
        return AstroclustError(f"{self.table.name} {problem}. {fix}.")

    def _unused(self, keys: Iterable[str]) -> list[RawColumn]:
        """The columns of these names that are not yet spoken for."""
        named = [column for key in dict.fromkeys(keys) for column in self.by_key.get(key, ())]
        used = {c.index for choice in self.found.values() for c in choice.columns} if named else ()
        return [column for column in named if column.index not in used]

    def _take(self, ours: str, keys: Iterable[str], *, dereddened: bool = False) -> None:
        """Choose for `ours` the one unused column among `keys`, unless it is settled already."""
        if ours in self.chosen or not (columns := self._unused(keys)):
            return
        if len(columns) > 1:
            labels = [column.label for column in columns]
            if len(set(labels)) < len(labels):
                labels = [str(column.index + 1) for column in columns]
            raise self._refusal(
                f"has several columns that could be {ours}: {', '.join(c.label for c in columns)}",
                "Choose with " + " or ".join(option(ours, label) for label in labels),
            )
        implied = "hours" if re.fullmatch(r"rah(ours?|r)", columns[0].key) else ""
        self.chosen[ours] = Choice((columns[0],), implied_unit=implied, dereddened=dereddened)

    def _resembling(self, ours: str) -> list[RawColumn]:
        return self._unused(key for key in self.by_key if re.search(_LOOKS_LIKE[ours], key))

    def _check_position_pair(self) -> None:
        """With ra=RA_BCG alone, dec must not fall to DEC_Xray."""
        for given, other in (("ra", "dec"), ("dec", "ra")):
            choice = self.chosen.get(given)
            if not choice or other in self.chosen or len(choice.columns) > 1:
                continue
            usual = choice.columns[0].key in aliases.RANKS[given][0].split()
            if not usual and len(rivals := self._resembling(other)) > 1:
                raise self._refusal(
                    f"has several columns that could be the {other} of {choice.theirs}",
                    "Choose with " + " or ".join(option(other, c.label) for c in rivals[:4]),
                )

    def _split_angle(self, ours: str) -> None:
        for form in aliases.SPLIT[ours]:
            parts = self._unused(form)
            if [part.key for part in parts] in (list(form), list(form[:2])):
                signs = self._unused(aliases.SIGNS)[:1] if ours == "dec" else []
                self.chosen[ours] = Choice((*signs, *parts))
                return

    def _spanning_headings(self) -> None:
        """Headings over three columns each: `RA;;;Dec;;`, or centred as in `;RA;;;Dec;`."""
        headings = {
            ours: self._unused(" ".join(aliases.RANKS[ours]).split()) for ours in _LOOKS_LIKE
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
            raise self._refusal(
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
            raise self._refusal(
                "has no header line that names each of its columns",
                "Give them by number, from 1, as in "
                + " ".join(f"--column {ours}=N" for ours in absent)
                + f". Its first row is: {self._first_row()}",
            )
        guesses = {ours: self._resembling(ours) if ours != "id" else [] for ours in absent}
        options = [
            option(ours, like[0].label if like else "NAME") for ours, like in guesses.items()
        ]
        raise self._refusal(
            f"has no column that is known to be {' or '.join(absent)}",
            f"Say which, as in {' '.join(options)}. It has: {listing(self.table)}",
        )

    def _first_row(self) -> str:
        for piece in self.table.pieces(range(min(len(self.table.columns), 20))):
            return ", ".join(f"{i + 1}: {str(cells[0])[:30]}" for i, cells in piece.cells.items())
        return "empty"

    @property
    def _has_bare_bands(self) -> bool:
        return sum(band in self.by_key for band in "gri") >= 2

    def _bands_of(self, family: Photometry) -> list[str]:
        bands = [band for band in BANDS if self._unused([family.value.format(band)])]
        if family is OWN:
            other = r"mag_([a-z]{1,2}|[a-z]{1,2}\d+[a-z]?|vis)"
            names = (re.fullmatch(other, column.name.lower()) for column in self.table.columns)
            bands += [m[1] for m in names if m and m[1] not in (*BANDS, "ab")]
        if family is not BARE:
            return bands
        # Lone letters are also radii, velocities, latitudes and pixel positions.
        safe = ""
        if self._has_bare_bands:
            safe = "ugriz" if "x" in self.by_key else "ugrizy"
        infrared = ("j", "h", "k", "ks") if {"k", "ks"} & set(self.by_key) else ()
        return [b for b in bands if b in (*safe, *infrared) or self.by_key[b][0].unit == "mag"]

    def _match_magnitudes(self) -> None:
        """Choose one kind of photometry, and take all its bands."""
        given = {ours[4:]: choice for ours, choice in self.found.items() if is_band(ours)}
        families = []
        for band, choice in given.items():
            for family in PHOTOMETRY:
                if choice.columns[0].key == family.value.format(band):
                    self.chosen[f"mag_{band}"] = replace(choice, dereddened=family.dereddened)
                    families.append((family, choice.given_unit))
        # One band named by the user settles how the others are measured.
        followed = [(family, unit) for family, unit in families if self._bands_of(family)]
        if followed:
            self._take_bands(*followed[0])
        elif best := self._best_photometry(list(given)):
            self._take_bands(best, "")
        bands = [name for name in self.found if is_band(name)]
        if len(bands) > MOST_BANDS:
            raise self._refusal(
                f"has more bands than the limit of {MOST_BANDS}",
                "Save it with only the bands that you need",
            )
        for ours in bands:
            self._complete_band(ours)
        if self.kind == "galaxies" and not any(name.startswith("mag_") for name in self.chosen):
            for column in self.table.columns:
                if column.length and re.search("mag|flux|dered", column.key):
                    raise self._refusal(
                        f"has {column.length} values a row in {column.label}, and no band names",
                        f"Name each band, counting from 0, as in "
                        f"{option('mag_g', column.label + '[0]')}",
                    )

    def _take_bands(self, family: Photometry, unit: str) -> None:
        for band in self._bands_of(family)[: MOST_BANDS + 1]:
            if (ours := f"mag_{band}") not in self.chosen:
                self._take(ours, [family.value.format(band)], dereddened=family.dereddened)
                self.chosen[ours] = replace(self.found[ours], given_unit=unit)

    def _best_photometry(self, given: list[str]) -> Photometry | None:
        """Of the kinds of magnitude that the user did not pass over in naming the `given` bands."""
        present = {
            family: bands
            for family in PHOTOMETRY
            if family is OWN or not self._unused(family.value.format(band) for band in given)
            if (bands := [b for b in self._bands_of(family) if f"mag_{b}" not in self.chosen])
        }
        if not present:
            return None
        # A lone `mag_r` or `Kmag` must not hide a full set of bands.
        several = {family: bands for family, bands in present.items() if len(bands) > 1}
        present = several or present
        best = min(family.rank for family in present)
        rivals = [family for family in present if family.rank == best]
        if len(rivals) > 1:
            firsts = [
                (present[f][0], self._unused([f.value.format(present[f][0])])[0]) for f in rivals
            ]
            raise self._refusal(
                "has several kinds of magnitude",
                "Choose one band, and the others follow: "
                + " or ".join(option(f"mag_{band}", column.label) for band, column in firsts),
            )
        return rivals[0]

    def _complete_band(self, ours: str) -> None:
        """Find a band's errors, and its unit if it is a flux."""
        choice, band = self.found[ours], ours[4:]
        key = choice.columns[0].key
        for family in PHOTOMETRY:
            if key == family.value.format(band):
                for form in family.errors.split():
                    self._take(f"{ours}_err", [form.format(band)])
        if "flux" in key and not choice.unit:
            # Only SDSS and the Legacy Surveys name their errors so, and both use this unit.
            if not {f"fluxivar{band}", f"modelfluxivar{band}"} & set(self.by_key):
                raise self._refusal(
                    f"gives no unit for the fluxes in {choice.theirs}",
                    f"Give one, as in {option(ours, choice.theirs + ':nanomaggies')} "
                    "(or :uJy, or a zero point such as :zp=30)",
                )
            self.chosen[ours] = replace(choice, implied_unit="nanomaggies")

    def _bare_redshift(self) -> None:
        """Settle a column that is called just `z` or `redshift`."""
        if self.kind == "candidates":
            known = self.found.get("z_known")
            if known and not known.by_user and known.columns[0].key == "z" and self._has_bare_bands:
                raise self._refusal(
                    f"has {known.theirs} beside g, r and i: a magnitude or a redshift",
                    f"Say which with {option('z_known', known.theirs)} or --column z_known=none",
                )
            return
        for column in self._unused(["redshift", "z"]):
            if column.key == "z" and self._has_bare_bands and "mag_z" in self.chosen:
                continue
            meanings = ["z_spec"] if self.kind == "spectra" else ["z_spec", "z_phot"]
            could_be_band = column.key == "z" and "mag_z" not in self.chosen
            if self.kind == "spectra":
                could_be_band = could_be_band and self._has_bare_bands
            elif self.kind == "velocities":
                could_be_band = could_be_band and any(f"mag_{b}" in self.found for b in "gri")
            if self.kind in ("spectra", "velocities"):
                if "z_spec" in self.chosen:
                    return
                if not could_be_band:
                    self._take("z_spec", [column.key])
                    return
            if any(self.chosen.get(name, True) is None for name in meanings):
                return
            meanings = [name for name in meanings if name not in self.chosen]
            if could_be_band and self.kind != "spectra":
                meanings.append("mag_z")
            if meanings:
                what = "a magnitude or a redshift" if could_be_band else "either kind of redshift"
                raise self._refusal(
                    f"has a column {column.label} that could be {what}",
                    "Say which with "
                    + " or ".join(option(name, column.label) for name in meanings)
                    + ", or leave it out with --column z_spec=none",
                )

    def _match_errors(self) -> None:
        """Find the error of each chosen column that may have one."""
        for ours, choice in self.found.items():
            if (
                ours not in aliases.WITH_ERRORS and not is_band(ours)
            ) or choice.element is not None:
                continue
            column = choice.columns[0]
            keys = [form.format(column.key) for form in aliases.ERROR_FORMS.split()]
            keys.append(aliases.ERRORS.get(column.key, ""))
            own = ours.replace("_", "")
            if own not in self.by_key:
                keys.append(own + "err")
            # CfA's velocity lists put `sig` straight after the velocity.
            if ours == "cz" and any(c.index == column.index + 1 for c in self._unused(["sig"])):
                keys.append("sig")
            for key in keys:
                self._take(f"{ours}_err", [key])
