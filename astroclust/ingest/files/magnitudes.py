"""Choose one kind of a table's photometry, with its bands, errors and extinction."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from astroclust.ingest.files import aliases
from astroclust.ingest.files.aliases import BARE, OWN, PHOTOMETRY
from astroclust.ingest.files.cells import keys_of
from astroclust.ingest.files.choices import Choice, option
from astroclust.ingest.files.matching import Matching
from astroclust.ingest.files.quantities import Quantity
from astroclust.ingest.files.raw import RawColumn
from astroclust.ingest.producers import Photometry

#: More than any survey has (docs/scaling.md).
MOST_BANDS = 100
#: The usual sets of bands in a vector column. The place of one band tells which it is.
_VECTOR_BANDS = ("ugriz", "grizy", "griz")
_HST_BAND = r"f\d{3}[wmn]"
LIKE_PHOTOMETRY = re.compile(r"mag(?!e|lim)|flux(?!err|ivar|rad)|dered")


def is_band(ours: str) -> bool:
    """Whether one of our names is the magnitude in a band, such as `mag_r`."""
    return bool(re.fullmatch(r"mag_[a-z0-9]+", ours)) and ours not in ("mag_total", "mag_err")


def _spelled(forms: str, band: str) -> tuple[str, ...]:
    return keys_of(forms.replace("{}", band))


class Magnitudes:
    """Adds the bands to a matching. `more_bands` are looked for beside the usual ones."""

    def __init__(self, matching: Matching, more_bands: Sequence[str]) -> None:
        self.matching = matching
        self.more_bands = [band.lower() for band in more_bands]
        self.bands = tuple(dict.fromkeys((*aliases.BANDS, *self.more_bands)))
        self.producer = producer = matching.producer
        self.theirs = producer.photometry if producer else ()
        #: Whether the producer's record says that the chosen magnitudes are not dereddened.
        self.is_raw = False

    @property
    def _found(self) -> dict[str, Choice]:
        return {ours[4:]: choice for ours, choice in self.matching.found.items() if is_band(ours)}

    def match(self) -> None:
        """Follow the bands that the user named; without any, choose the best kind."""
        given = self._found
        followed = False
        for band, choice in given.items():
            family = self._family_of(band, choice)
            if family:
                self._adopt(band, family)
            if choice.element is not None:
                followed |= self._follow_vector(choice)
            elif family and not followed and self._bands_of(family):
                self._take_bands(family, choice.given_unit)
                followed = True
        if not followed and (best := self._best_of_producer(given) or self._best_of_any(given)):
            self._take_bands(best, "")
        if len(self._found) > MOST_BANDS:
            raise self.matching.refusal(
                f"has more bands than the limit of {MOST_BANDS}",
                "Save it with only the bands that you need",
            )
        for band in self._found:
            self._require_flux_unit(band)

    def _column(self, forms: str, band: str) -> Choice | None:
        """The free column that one of `forms` names, or the band's place in a vector."""
        for key in _spelled(forms, band):
            if columns := self.matching.unused([key]):
                return Choice((columns[0],))
        bands = self.producer.bands if self.producer else ()
        for key in _spelled(forms, ""):
            vector = self.matching.named.vectors.get(key)
            if vector and band in bands and vector.length == len(bands):
                return Choice((vector,), bands.index(band))
        return None

    def _bands_of(self, family: Photometry) -> list[str]:
        """The bands that the table has in this kind, and that are not yet settled."""
        matching, by_key = self.matching, self.matching.by_key
        known = self.bands
        if self.producer and family in self.theirs:
            known = tuple(dict.fromkeys((*self.producer.bands, *self.more_bands)))
        bands = [band for band in known if self._column(family.value, band)]
        if family is OWN:
            other = r"mag_([a-z]{1,2}|[a-z]{1,2}\d+[a-z]?)"
            names = (re.fullmatch(other, c.name.lower()) for c in matching.table.columns)
            bands += [m[1] for m in names if m and m[1] not in (*known, "ab")]
        if family is BARE:
            # Lone letters are also radii, velocities, latitudes and pixel positions.
            safe = list(self.more_bands)
            if matching.has_bare_bands:
                safe += [*"ugriz", "w1", "w2", "vis", *"y" * ("x" not in by_key)]
            if {"k", "ks"} & set(by_key):
                safe += ["j", "h", "k", "ks"]
            bands = [b for b in bands if b in safe or by_key[b][0].unit == "mag"]
        return [band for band in bands if f"mag_{band}" not in matching.chosen]

    def _take_bands(self, family: Photometry, unit: str) -> None:
        for band in self._bands_of(family)[: MOST_BANDS + 1]:
            choice, ours = self._column(family.value, band), f"mag_{band}"
            if choice and choice.element is None:
                # This refuses two columns of one name.
                self.matching.take(ours, [choice.columns[0].key])
            if choice:
                self.matching.chosen[ours] = replace(choice, given_unit=unit)
                self._adopt(band, family)

    def _adopt(self, band: str, family: Photometry) -> None:
        """Give a band what its kind implies: its errors, unit and dereddening."""
        ours = f"mag_{band}"
        self.matching.amend(ours, dereddened=bool(family.dereddened), implied_unit=family.unit)
        self.is_raw |= family in self.theirs and family.dereddened is False
        if self.producer and self.producer.zero_point:
            self.matching.amend(ours, plus=self.producer.zero_point.replace("{}", band))
        if error := self._column(family.errors, band):
            self.matching.chosen.setdefault(f"{ours}_err", error)

    def _family_of(self, band: str, choice: Choice) -> Photometry | None:
        """The kind of magnitude that the user named, known or made from the column's name."""
        if choice.element is not None:
            return None
        keys = {
            key for key, columns in self.matching.by_key.items() if choice.columns[0] in columns
        }
        for family in (*self.theirs, *PHOTOMETRY):
            if keys & set(_spelled(family.value, band)):
                return family
        error = self.matching.found.get(f"mag_{band}_err")
        patterns = [
            Photometry(
                form,
                " ".join(_forms(error.columns[0].key, band) if error else _error_forms(form)),
                dereddened="dered" in form,
            )
            for form in _forms(choice.columns[0].key, band)
        ]
        return max(patterns, key=lambda family: len(self._bands_of(family)), default=None)

    def _follow_vector(self, choice: Choice) -> bool:
        """Take the other bands of a vector, if the named ones stand where a usual set has them."""
        vector, chosen = choice.columns[0], self.matching.chosen
        places = {b: c.element for b, c in self._found.items() if c.columns == choice.columns}
        for bands in _VECTOR_BANDS:
            if len(bands) == vector.length and all(bands.find(b) == at for b, at in places.items()):
                vectors = self.matching.named.vectors
                error = next((vectors[k] for k in _error_forms(vector.key) if k in vectors), None)
                for place, other in enumerate(bands):
                    ours = f"mag_{other}"
                    taken = chosen.setdefault(ours, replace(choice, element=place, by_user=False))
                    is_in_vector = taken and taken.columns == choice.columns
                    if is_in_vector and error and error.length == vector.length:
                        chosen.setdefault(f"{ours}_err", Choice((error,), place))
                return True
        return False

    def _best_of_producer(self, given: dict[str, Choice]) -> Photometry | None:
        """Its first kind with several bands; with errors and an extinction, if any has them."""
        spells_ours = any(keys_of(family.value) == keys_of(OWN.value) for family in self.theirs)
        if len(self._bands_of(OWN)) > 1 and not spells_ours:
            return None

        def merit(family: Photometry) -> tuple[bool, bool]:
            band = self._bands_of(family)[0]
            has_dust = "ebv" in self.matching.found or self._extinction(band) is not None
            return self._column(family.errors, band) is not None, bool(
                family.dereddened or has_dust
            )

        present = [
            family
            for family in self.theirs
            if len(self._bands_of(family)) > 1
            if not any(self._column(family.value, band) for band in given)
        ]
        return max(present, key=merit, default=None)

    def _best_of_any(self, given: dict[str, Choice]) -> Photometry | None:
        """Of the kinds of magnitude that the user did not pass over in naming the `given` bands."""
        present = {
            family: bands
            for family in (*PHOTOMETRY, *self.theirs)
            if family is OWN or not any(self._column(family.value, band) for band in given)
            if (bands := self._bands_of(family))
        }
        # A lone `mag_r` or `Kmag` must not hide a full set of bands.
        present = {family: bands for family, bands in present.items() if len(bands) > 1} or present
        best = min((family.rank for family in present), default=None)
        # A producer's kind comes last, so it stands for a general one of the same columns.
        rivals = {
            choice.theirs: (family, bands[0])
            for family, bands in present.items()
            if family.rank == best and (choice := self._column(family.value, bands[0]))
        }
        if len(rivals) > 1:
            raise self.matching.refusal(
                "has several kinds of magnitude",
                "Choose one band, and the others follow: "
                + " or ".join(option(f"mag_{band}", name) for name, (_, band) in rivals.items()),
            )
        for family, band in rivals.values():
            others = [other for other in present if other is not family and band in present[other]]
            self._compare_filling(band, family, others)
            return family
        return None

    def _compare_filling(self, band: str, family: Photometry, others: list[Photometry]) -> None:
        """Say so if another kind has a value for many more galaxies."""
        if not others:
            return
        choices = filter(None, (self._column(kind.value, band) for kind in (family, *others)))
        counts = {
            choice.theirs: np.isfinite(self.matching.values("mag", choice.columns[0])).sum()
            for choice in choices
            if choice.element is None
        }
        taken, fullest = next(iter(counts), ""), max(counts, key=counts.__getitem__, default="")
        if counts and counts[fullest] > 1.1 * counts[taken]:
            self.matching.table.notes.remark(
                f"{taken} is read, but {fullest} has more values. To read that kind, say "
                f"{option(f'mag_{band}', fullest)}"
            )

    def _require_flux_unit(self, band: str) -> None:
        choice, ours = self._found[band], f"mag_{band}"
        if "flux" not in choice.columns[0].key or choice.unit:
            return
        # Only SDSS and the Legacy Surveys name their errors so, and both use this unit.
        if not {f"fluxivar{band}", f"modelfluxivar{band}"} & set(self.matching.by_key):
            raise self.matching.refusal(
                f"gives no unit for the fluxes in {choice.theirs}",
                f"Give one, as in {option(ours, choice.theirs + ':nanomaggies')} "
                "(or :uJy, or a zero point such as :zp=30)",
            )
        self.matching.amend(ours, implied_unit="nanomaggies")

    def check_values(self) -> None:
        """Raise now what the first rows of the chosen bands would raise when they are read."""
        for band, choice in self._found.items():
            if choice.element is None:
                cells = self.matching.named.sample(choice.columns[0])
                quantity = Quantity(self.matching.table, f"mag_{band}", choice, None)
                quantity.check_typical(cells, quantity(cells, None))

    def _extinction(self, band: str) -> Choice | None:
        theirs = self.producer.extinction if self.producer else ""
        return self._column(f"{theirs} {aliases.EXTINCTION}", band)

    def match_total(self) -> None:
        """Take the producer's total magnitude, which may be one of the bands' columns too."""
        matching, producer = self.matching, self.producer
        if "mag_total" in matching.chosen or not producer or not self._found:
            return
        for source in producer.sources.get("mag_total", ()):
            band = producer.total_band
            column = matching.named.first(source.names.replace("{}", band))
            if total := Choice((column,)) if column else self._column(source.names, band):
                plus = producer.zero_point.replace("{}", band)
                matching.chosen["mag_total"] = replace(
                    total, implied_unit=source.unit, unless=source.unless, plus=plus
                )

    def match_extinction(self) -> None:
        """Take the extinction of every magnitude that is not yet dereddened."""
        matching, producer = self.matching, self.producer
        found = self._found
        dereddened = any(c.dereddened or c.given_unit == "dered" for c in found.values())
        wanted = {} if dereddened else {band: self._extinction(band) for band in found}
        lacking = [band for band, choice in wanted.items() if not choice]
        if lacking and len(lacking) < len(wanted) and "ebv" not in matching.found:
            matching.table.notes.remark(f"There is no extinction for {lacking[0]}, so none is read")
        total = matching.found.get("mag_total")
        if total and producer and producer.total_band and total.columns[0].key != "magtotal":
            same_band = wanted.get(producer.total_band) or self._extinction(producer.total_band)
            if same_band and not total.by_user:
                wanted["total"] = same_band
            elif dereddened and not total.by_user:
                matching.table.notes.remark(
                    f"{total.theirs} is not dereddened, and the table has no extinction for it"
                )
        for band, choice in {} if lacking else wanted.items():
            matching.chosen.setdefault(f"extinction_{band}", choice)

    def require_magnitudes(self) -> None:
        """Refuse galaxies whose photometry would be left unread, unless the user says so."""
        matching, found = self.matching, self._found
        if any(c is None or c.by_user for n, c in matching.chosen.items() if n.startswith("mag_")):
            return
        used = {column for choice in matching.found.values() for column in choice.columns}
        alike = [
            c for c in matching.table.columns if c not in used and LIKE_PHOTOMETRY.search(c.key)
        ]
        for vector in alike:
            # Single magnitudes beside the vector of all bands are often of other kinds.
            is_of_bands = vector.key in ("mag", "modelmag") or not (found or "aper" in vector.key)
            if vector.length > len(found) and is_of_bands:
                raise matching.refusal(
                    f"has {vector.length} values a row in {vector.label}, and no band names",
                    _vector_cure(vector),
                )
        if found or "mag_total" in matching.found:
            return
        free = matching.unused(matching.by_key)
        # EAZY's tables have a flux and its error as f_f814w and e_f814w, or as F5 and E5.
        fluxes = [c for c in free if c.key[0] == "f" and f"e{c.key[1:]}" in matching.by_key]
        alike.sort(key=lambda c: ("mag" not in c.key, "auto" not in c.key))
        for column in [*alike, *fluxes, *free]:
            if column.length:
                continue
            values, are_words = matching.named.sample(column).numbers_where_possible()
            is_flux = column in fluxes or (column in alike and "mag" not in column.key)
            if are_words.any() or not (column in alike or is_flux or _are_magnitudes(values)):
                continue
            words = re.split(r"[\W_]+", column.name.lower())
            band = next((w for w in words if w in self.bands or re.fullmatch(_HST_BAND, w)), None)
            unit = ":UNIT" if is_flux and not column.unit else ""
            cure = option(f"mag_{band or 'r'}", column.label + unit)
            raise matching.refusal(
                f"has no magnitudes that are known by name, but a column {column.label}",
                ("Name one band, and the others follow: " if band else "If its band is r, say ")
                + cure
                + (" (UNIT is nanomaggies, uJy, nJy, or a zero point as in zp=30)" if unit else "")
                + ". A band of an unusual name needs its --filter. If the galaxies need no "
                "magnitudes, say --column mag_r=none",
            )


def _are_magnitudes(values: np.ndarray) -> bool:
    """Whether most known values are fractional numbers from 10 to 30."""
    known = values[np.isfinite(values)]
    return bool(2 * ((known > 10) & (known < 30) & (known % 1 > 0)).sum() > len(known))


def _vector_cure(vector: RawColumn) -> str:
    known = [
        f"If they are {bands}, say " + option("mag_r", f"{vector.label}[{bands.index('r')}]")
        for bands in _VECTOR_BANDS
        if len(bands) == vector.length
    ]
    each = f"each band, counting from 0, as in {option('mag_g', vector.label + '[0]')}"
    return ". ".join([*known, f"Otherwise name {each}" if known else f"Name {each}"])


def _forms(key: str, band: str) -> Iterator[str]:
    """The name with {} in each place where the band's letters stand."""
    for match in re.finditer(f"(?={re.escape(band)})", key):
        yield key[: match.start()] + "{}" + key[match.start() + len(band) :]


def _error_forms(form: str) -> list[str]:
    """The names that the error of a column may have: a word for it, put in anywhere."""
    places = [place for place in range(len(form), -1, -1) if form[place - 1 : place + 1] != "{}"]
    words = ("err", "error", "sigma", "unc", "ivar")
    return [form[:at] + word + form[at:] for word in words for at in places] + [
        "e" + form,
        "e" + form.removeprefix("f"),
    ]
