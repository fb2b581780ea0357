"""The columns of a file that could hold each band, from their names.

A name is an archive's own (`w1mpro`), or describes itself (`hsc_g`, `w1_flux_mjy`), or gives only a letter
(`gmag`). A join may have added a prefix or suffix to any of them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats
from agnz.photometry.columns import Place, Sample, simplify
from agnz.photometry.surveys import OPTICAL_SURVEYS, OWNERS, SURVEYS, FlagColumn, Spelling, Survey
from agnz.photometry.units import LN_FLUX_PER_MAG, UNIT_WORDS, real_magnitudes

# A magnitude past the 5-sigma depth of SDSS in r.
_BEYOND_SDSS = 24.0
_UNKNOWN_SURVEYS = "cfht|megacam|kids|vst|omegacam|skymapper|smss|s-?plus"
_OTHER_UGRI = rf"(?i)(?<![a-z])({_UNKNOWN_SURVEYS}|hsc|lsst|decam)"
_OTHER_THAN_DES = rf"(?i)(?<![a-z])({_UNKNOWN_SURVEYS}|hsc|lsst)"


@dataclass(frozen=True)
class Reading:
    """Where one band is in a file, and what its numbers mean.

    Attributes
    ----------
    unit, system
        "mag", a unit of flux or "feature"; "ab", "vega" or "asinh". None while unknown.
    survey
        The key in `SURVEYS` of the catalogue that the column comes from.
    origin
        What names the band: "archive", "name", "letter" or "user".
    error_kind
        "error", "ivar" or "snr".
    limit, valid
        A column that marks upper limits; one that is 0 where the value is not this band's.
    scale, error_scale
        Nanomaggies in one unit of a flux and of its error.
    is_assumed
        Nothing, not even a custom, speaks for the system.
    is_stated, is_insisted
        The name, the file or the user gave the system; the user gave it in this run.
    duplicates
        Other columns with as good a claim.
    affix
        What a join added to the name, with `{}` for the name itself.
    rows
        Where it applies, if not everywhere: "north" or "south"; or "resolved", where it comes first.
    fills_gaps
        It serves only the rows that an earlier reading of the band lacks.
    frequency
        Of a radio flux, in MHz; or a column, and the MHz in one of its units.
    """

    band: str
    value: Place
    unit: str | None = None
    system: str | None = None
    survey: str | None = None
    origin: str = "name"
    error: Place | None = None
    error_kind: str = "error"
    limit: str | None = None
    valid: str | None = None
    scale: float = 1.0
    error_scale: float = 1.0
    aperture: str | None = None
    dereddened: bool = False
    error_is_reddened: bool = False
    null_error_is_limit: bool = False
    is_assumed: bool = False
    is_stated: bool = False
    is_insisted: bool = False
    duplicates: tuple[str, ...] = ()
    affix: str = "{}"
    flags: tuple[tuple[FlagColumn, str], ...] = field(default=(), hash=False)
    rows: str | None = None
    fills_gaps: bool = False
    frequency: float | tuple[Place, float] | None = None

    @property
    def is_ivar(self) -> bool:
        return self.error_kind == "ivar"

    @property
    def columns(self) -> list[str]:
        places = [self.value, self.error, self.frequency[0] if isinstance(self.frequency, tuple) else None]
        names = [*(place.column for place in places if place), self.limit, self.valid]
        return [*filter(None, names), *(name for _, name in self.flags)]

    @property
    def meaning(self) -> str:
        if self.unit in ("mag", "nmgy"):
            system = {"ab": "AB", "vega": "Vega"}.get(self.system or "", self.system)
            return f"{system} {'magnitudes' if self.unit == 'mag' else 'nanomaggies'}"
        return {"feature": "as given", None: "no unit"}.get(self.unit) or str(self.unit)


@dataclass(frozen=True)
class LetterFamily:
    """Columns that differ only in a letter, which stands in for the band until the survey is known."""

    readings: dict[str, Reading]
    surveys: tuple[str, ...]  # those whose filters these could be
    usual: str | None  # the one that they are taken for, unless the user says otherwise

    def as_survey(self, name: str) -> list[Reading]:
        words = SURVEYS[name].words
        return [
            replace(found, band=words[letter], survey=name)
            for letter, found in self.readings.items()
            if letter in words
        ]


class Recognition:
    """All that a table's names say. `readings` are in order of preference; `families` have no survey."""

    def __init__(self, sample: Sample, optical: str | None = None) -> None:
        self.sample = sample
        self.errors = _index_errors(sample)
        # `agnz match` gives this ending to the columns that it supersedes.
        self.ignored = {name for name in sample.names if re.search(r"_input(_\d+)?$", name)}
        self.error_columns = {column for found in self.errors.values() for column, _ in found}
        self.splits = self._split_affixes()
        self._taken: set[str] = set()
        archived = self._archived()
        named, lettered = self._described()
        is_stated = [reading for reading in named if reading.is_stated]
        self.readings = is_stated + archived + [reading for reading in named if not reading.is_stated]
        self.readings.sort(key=lambda reading: reading.affix != "{}" and not named_survey(reading.affix))
        self.has_letters = False
        self.families: list[LetterFamily] = []
        for family in filter(None, map(self._family, lettered.values())):
            self.has_letters = True
            survey = optical or family.usual
            if survey in OPTICAL_SURVEYS:
                self.readings += family.as_survey(survey)
            else:
                self.families.append(family)

    @cached_property
    def affixes(self) -> list[str]:
        """No affix; those of the bands that were recognised; then the others that a join left."""
        others = sorted({affix for *_, affix in self.splits if _is_usual_affix(affix)})
        return list(dict.fromkeys(["{}", *(reading.affix for reading in self.readings), *others]))

    def _split_affixes(self) -> list[tuple[str, str, str]]:
        """(column, name, affix): each whole name, then what is left without each affix of a join."""
        whole = [
            (name, self.sample.stem(name), "{}") for name in self.sample.names if name not in self.ignored
        ]
        cut = [(column, *parts) for column, name, _ in whole for parts in _without_affixes(name)]
        shared = Counter(affix for *_, affix in cut)
        return whole + [split for split in cut if shared[split[2]] > 1 or _is_usual_affix(split[2])]

    def _archived(self) -> list[Reading]:
        hits = [
            (entry, Place(column), name, affix)
            for column, name, affix in self.splits
            if not self.sample.width(column)
            for entry in _archive_names().get(simplify(name) or "?", ())
        ]
        for affix in {"{}", *(affix for column, _, affix in self.splits if self.sample.width(column))}:
            for entry in _archive_names()[""]:
                elements = self.sample.vector(affix.replace("{}", entry.name), len(entry.survey.bands))
                for place, band in zip(elements, entry.survey.bands, strict=False):
                    hits.append((entry._replace(word=band, band=band), place, entry.name, affix))

        # The most particular spelling claims a column first.
        hits.sort(key=lambda hit: (hit[3] != "{}", hit[0].generality, hit[0].rank))
        claims: dict[Place, tuple[int, Reading]] = {}
        for (rank, survey, spelling, spelt, word, band), place, name, affix in hits:
            if place in claims or (spelling.exact and spelling.exact(name) != spelling.exact(spelt)):
                continue
            if source := self._source(survey, spelling, word, band, affix):
                unit, system = UNIT_WORDS[spelling.unit]
                reading = Reading(band, place, unit, system, source.name, "archive", affix=affix)
                reading = replace(reading, aperture=spelling.aperture, dereddened=spelling.dereddened)
                if spelling.valid:
                    reading = replace(reading, valid=self.sample.first([affix.replace("{}", spelling.valid)]))
                errors = spelling.errors.replace("{}", word).split()
                claims[place] = rank, self.with_companions(reading, errors, [word] if len(word) > 1 else [])
        self._taken = {place.column for place in claims}
        alike = defaultdict(list)
        for rank, reading in sorted(claims.values(), key=lambda claim: (claim[0], str(claim[1].value))):
            alike[rank, reading.band, reading.survey, reading.affix == "{}"].append(reading)
        return [_with_duplicates(readings) for readings in alike.values()]

    def _source(self, survey: Survey, spelling: Spelling, word: str, band: str, affix: str) -> Survey | None:
        """The catalogue that a column under an archive's name comes from, if the rest of the file agrees."""
        named = named_survey(affix)
        if named is survey and not spelling.is_foreign:
            return survey
        if named and named is not survey and word.lower() in named.words:
            return named if named.words[word.lower()] == band and not spelling.markers else None

        def is_there(marker: str) -> bool:
            fold = spelling.exact or simplify
            names = [marker, affix.replace("{}", marker)]
            is_named = any(
                fold(self.sample.stem(one)) == fold(name)
                for name in names
                for one in self.sample.namesakes(name)
            )
            return is_named or simplify(marker) == simplify(affix)

        markers = spelling.markers.replace("{}", word).split()
        return survey if not markers or any(all(map(is_there, both.split("+"))) for both in markers) else None

    def _described(self) -> tuple[list[Reading], dict[str, dict[str, list[Reading]]]]:
        """The readings that name their survey, and the others by the pattern of their name and by letter."""
        named, lettered = defaultdict(list), defaultdict(lambda: defaultdict(list))  # type: ignore[var-annotated]
        for column, name, affix in self.splits:
            if column in self._taken or column in self.error_columns or self.sample.width(column):
                continue
            if (parsed := _parse_name(name, Place(column), affix)) is None:
                continue
            reading, word, pattern = parsed
            # VizieR's flags, a source's name in WISE_1, and seeing_g.
            if (name.startswith("f_") or word.isdigit()) and self.sample.holds_text(column):
                continue
            is_backed = len(name) > 3 and reading.survey and self.sample.simple_name(column) in self.errors
            if _is_bare(reading) and not (_is_usual_affix(affix) or is_backed):
                continue
            self._taken.add(column)
            if reading.survey is None:
                lettered[affix.replace("{}", pattern)][word].append(reading)
            elif word != "z" or not _is_bare(reading) or self.sample.holds_magnitudes(column, if_empty=False):
                special = [f"{word}e", f"d{word}"] * (len(word) > 1)
                words = [reading.band] * (len(reading.band) > 1)
                reading = self.with_companions(_as_magnitudes(reading), special, words)
                named[reading.band, pattern, affix == "{}"].append(reading)
        order = list(OWNERS)
        keys = sorted(named, key=lambda key: (order.index(key[0]), -len(key[1]), key[1]))
        return [_with_duplicates(named[key]) for key in keys], dict(sorted(lettered.items(), reverse=True))

    def _family(self, columns: dict[str, list[Reading]]) -> LetterFamily | None:
        has, readings = set(columns), {}
        # Beside a J, the Y is an infrared survey's; beside an x, it is a position.
        for letter in "ugriz" if has & set("jx") else "ugrizy":
            found = columns.get(letter, [])
            if found and _is_bare(found[0]) and (letter in "zy" or not has >= set("ugri")):
                if_empty = has >= set("gri") and letter != "y"
                found = [one for one in found if self.sample.holds_magnitudes(one.value.column, if_empty)]
            if len(found) > 1:  # Gaia's Gmag beside gmag
                found = [one for one in found if one.value.column.islower()] or found
            if found:
                reading = _as_magnitudes(_with_duplicates(found))
                readings[letter] = self.with_companions(reading, (), [letter])
        if not readings:
            return None
        is_johnson = bool(has & set("bv")) and not has >= set("gr")
        surveys = [name for name, survey in OPTICAL_SURVEYS.items() if readings.keys() <= survey.words.keys()]
        # Of the surveys that agnz knows, only SDSS has u and no y. A v among them is SkyMapper's.
        is_sdss = readings.keys() >= set("ugri") and "sdss" in surveys and has & set("bv") != {"v"}
        usual = "sdss" if is_sdss and not self._points_elsewhere(readings["r"]) else None
        # Many surveys use SExtractor's names, but the others have a u or say who they are.
        if has >= set("gri") and has <= set("grizy") and simplify(columns["r"][0].value.column) == "magautor":
            is_other = any(re.search(_OTHER_THAN_DES, name) for name in self.sample.names)
            usual = None if is_other else "decam"
        return LetterFamily(readings, () if is_johnson else tuple(surveys), usual)

    def _points_elsewhere(self, r: Reading) -> bool:
        """Whether the file names another survey with ugri filters, or its r band is too deep for SDSS."""
        sample, column = self.sample, r.value.column
        others = [name for name in sample.names if not _parse_name(name, Place(name), "{}")]
        texts = [*others, sample.description(column)]
        if "sdss" in texts[-1].lower():
            return False
        if "auto" in column.lower() or any(re.search(_OTHER_UGRI, text) for text in texts):
            return True
        if r.unit != "mag" or not sample.has_enough_rows:
            return False
        depths = magnitudes = sample[r.value]
        if r.error is not None and r.error_kind == "error":
            with np.errstate(all="ignore"):
                depths = np.fmax(magnitudes, _depth_of(magnitudes, sample[r.error]))
        depths = depths[np.isin(magnitudes, real_magnitudes(magnitudes)) & np.isfinite(depths)]
        return bool(len(depths) and np.mean(depths > _BEYOND_SDSS) > 0.5)

    def orphaned_errors(self, band: str) -> list[str]:
        """Where only a band's magnitude was renamed, the errors that still have an archive's name."""
        return [
            column
            for name, entries in _archive_names().items()
            for entry in entries
            if entry.band == band
            and UNIT_WORDS[entry.spelling.unit][0] == "mag"
            and not self.sample.namesakes(name)
            for column, _ in self.errors.get(name, ())
        ]

    def with_companions(
        self, reading: Reading, errors: Iterable[str] = (), words: Iterable[str] = ()
    ) -> Reading:
        """Add a value's column of errors and its column of limit marks.

        `errors` are names that the usual rules would miss. Failing those, an error may be named after one of
        `words` alone, as `w1_err` is, unless a column has that word for its name.
        """
        sample, (column, element) = self.sample, reading.value
        name = sample.simple_name(column)
        found = list(self.errors.get(name, ()))
        for special in errors:
            kind = _error_kind(special)
            found += [(other, kind) for other in sample.namesakes(reading.affix.replace("{}", special))]
        shorter = [re.sub(part, "", name) for part in ("[mun]?jy", "mag|flux", "[mun]?jy|mag|flux|dered")]
        for key in [*shorter, *(simplify(reading.affix.replace("{}", word)) for word in words)]:
            found += [] if sample.namesakes(key) else self.errors.get(key, ())
        found += [(other, "error") for other in sample.namesakes(f"e{name}")]
        found = [(other, kind) for other, kind in found if sample.width(other) == sample.width(column)]
        if found:
            # e_gmag, and not Gaia's e_Gmag.
            has_twin = len(sample.namesakes(name)) > 1
            error, kind = min(found, key=lambda one: (one[1] == "snr", has_twin and column not in one[0]))
            is_reddened = "dered" in name and "dered" not in error.lower() and kind != "snr"
            reading = replace(
                reading, error=Place(error, element), error_kind=kind, error_is_reddened=is_reddened
            )
        limit = sample.first([f"{name}_limit", f"l_{name}"]) if element is None else None
        return replace(reading, limit=limit)


def _with_duplicates(readings: list[Reading]) -> Reading:
    return replace(readings[0], duplicates=tuple(other.value.column for other in readings[1:]))


def _depth_of(magnitude: Floats, error: Floats) -> Floats:
    """The 5-sigma limit that each measurement implies."""
    return magnitude - 2.5 * np.log10(5 * LN_FLUX_PER_MAG * error)


class _ArchiveName(NamedTuple):
    """One name that a spelling gives to one band. A lower `rank` is preferred."""

    rank: int
    survey: Survey
    spelling: Spelling
    name: str
    word: str = ""
    band: str = ""

    @property
    def generality(self) -> tuple[bool, bool]:
        return not self.spelling.exact, not self.spelling.markers


@cache
def _archive_names() -> dict[str, list[_ArchiveName]]:
    """Under each simplified name; vectors are under ""."""
    index = defaultdict(list)
    spellings = [(survey, spelling) for survey in SURVEYS.values() for spelling in survey.spellings]
    patterns = [(*entry, pattern) for entry in spellings for pattern in entry[1].patterns.split()]
    for rank, (survey, spelling, pattern) in enumerate(patterns):
        if "{}" not in pattern:
            index[""].append(_ArchiveName(rank, survey, spelling, pattern))
            continue
        for word, band in (spelling.words or survey.words).items():
            name = pattern.replace("{}", word)
            index[simplify(name)].append(_ArchiveName(rank, survey, spelling, name, word, band))
    return dict(index)


_ERROR_WORD = re.compile(r"(?i)uncertainty|error|sigma|ivar|snr|err|sig|unc|(?<![a-z\d])e(?![a-z\d])")


def _error_kind(name: str) -> str:
    simple = simplify(name)
    return "ivar" if "ivar" in simple else "snr" if re.search("snr|overerror", simple) else "error"


def _index_errors(sample: Sample) -> dict[str, list[tuple[str, str]]]:
    """(column, kind) under the simplified name that is left without its word for an error."""
    index = defaultdict(list)
    for column in sorted(sample.names, key=lambda name: (_error_kind(name) != "ivar", name)):
        name = sample.stem(column)
        for word in _ERROR_WORD.finditer(name):
            index[simplify(name[: word.start()] + name[word.end() :])].append((column, _error_kind(word[0])))
    return dict(index)


_ALIASES = {alias: survey for survey in SURVEYS.values() for alias in survey.aliases.split()}
_RELEASE = r"(?:_?[ep]?dr\d+|_?y\d)?"
# A short alias needs a separator: DESI is not DES's i, and LSR is not Legacy's r.
_ALIAS = "|".join(
    alias + _RELEASE + ("" if len(alias) > 3 or alias in ("ps1", "hsc") else "(?=_)")
    for alias in sorted(_ALIASES, key=len, reverse=True)
)
_APERTURES = {"psf": "psf", **dict.fromkeys(["cmodel", "model", "auto", "kron", "petro", "total"], "model")}
_DEREDDENED = ("dereddened", "dered", "unred")
_KINDS = "|".join(["magnitude|mag|flux_?density|flux|mean|[mun]?jy|nmgy|vega|vg", *_APERTURES, *_DEREDDENED])
_QUALIFIER = _KINDS + "|band|ab|(?<![a-z0-9])[mf](?=_)"
# Words that name a band by themselves.
_OWN_WORDS = {band: survey for band, survey in OWNERS.items() if 1 < len(band) < 4}
_WORD = "|".join(
    sorted({"b", "v", "x"}.union(*(s.words for s in _ALIASES.values())), key=lambda word: (-len(word), word))
)


@cache
def _name_pattern() -> re.Pattern[str]:
    some = rf"(?:(?:{_QUALIFIER})_?){{0,4}}"
    return re.compile(
        rf"({some})(?:(?P<before>{_ALIAS})_?)?({some})(?P<word>{_WORD})_?({some})"
        rf"(?:(?<=_)(?P<after>{_ALIAS})_?)?({some})"
    )


def _normal(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_") + "_"


def named_survey(text: str) -> Survey | None:
    """The survey that an affix or an option names, as in `{}_des_dr2`."""
    found = re.search(rf"(?<![a-z\d])({_ALIAS})_", _normal(text))
    return _ALIASES[re.sub(_RELEASE + "$", "", found[1])] if found else None


def _parse_name(name: str, place: Place, affix: str) -> tuple[Reading, str, str] | None:
    """The reading of a name that describes itself, its word for the band, and the name with `{}` for that."""
    text = _normal(name)
    if len(text) > 60 or name.startswith("M_") or (found := _name_pattern().fullmatch(text)) is None:
        return None
    word, said = found["word"], re.findall(_QUALIFIER, "_".join(found.group(1, 3, 5, 7)) + "_")
    survey = named_survey(found["before"] or found["after"] or "")
    if survey is None and word not in _OWN_WORDS:
        survey = named_survey(affix)
    is_named, survey = survey is not None, survey or _OWN_WORDS.get(word)
    is_magnitude = bool({"mag", "magnitude", "m"} & set(said))
    is_flux = any(part.startswith("f") for part in said)
    if survey is None:
        is_valid = word.isalpha() and len(word) == 1 and "m" not in said
    else:
        is_valid = word in survey.words and (bool(found["before"]) or not word.isdigit())
    if not is_valid or (is_magnitude and is_flux):
        return None

    unit = next((UNIT_WORDS[part][0] for part in said if part.endswith(("jy", "nmgy"))), None)
    system = next((part.replace("vg", "vega") for part in said if part in ("ab", "vega", "vg")), None)
    is_stated = bool(system or (unit and unit != "nmgy"))
    unit = unit or ("mag" if is_magnitude or (system and not is_flux) else None)
    is_assumed = False
    if survey and not system and not is_flux and unit in (None, "mag"):
        # mag_w1 is AB in some catalogues and Vega in others, so it gets no system.
        is_open = survey.system_varies and not is_named and found.start("word") > 0
        system, is_assumed = None if is_open else survey.system, survey.system_varies
    reading = Reading(
        survey.words[word] if survey else word,
        place,
        unit,
        system,
        survey.name if survey else None,
        "name" if survey else "letter",
        aperture=next((_APERTURES[part] for part in said if part in _APERTURES), None),
        dereddened=any(part in _DEREDDENED for part in said),
        is_assumed=is_assumed,
        is_stated=is_stated,
        affix=affix,
    )
    return reading, word, text[: found.start("word")] + "{}" + text[found.end("word") :]


def _is_bare(reading: Reading) -> bool:
    """Whether the name says neither magnitude nor flux."""
    return reading.unit is None and not re.search(r"(?i)flux|(?<![a-z])f[\W_]", reading.value.column)


def _as_magnitudes(reading: Reading) -> Reading:
    return replace(reading, unit="mag") if _is_bare(reading) else reading


# An affix with one of these changes what a column means, so it is not a join's.
NOT_A_VALUE = (
    r"err|sig(?!n)|unc|ivar|snr|flag|flg|qual|chi2|frac|lim|depth|weight|noise|rms|std|var|covar|mask|mwtrans"
    r"|^[lqnoud](?![a-z\d])|(?<![a-z\d])(?:e|sn|nobs|nm|sat|npix|cov|sky|zp|bkg|bg|id|ra|dec|sep|mjd)(?![a-z\d])"
)
_MEANINGFUL = re.compile(
    rf"{NOT_A_VALUE}|{_KINDS}|mpro|{_UNKNOWN_SURVEYS}"
    r"|fib|aper|corr|abs|rest|true|pred|synth|resid|diff|minus|over|colou?r|extinc|input|observed|nanomag"
    r"|(?<![a-z\d])(?:ab|ap\d*|[mf]|pm|ext|min|max|med|median|lum|lo|hi|[ugrizjhka]|w\d|[nf]uv|0|[1-9]\d+)(?![a-z\d])"
)


def _without_affixes(name: str) -> Iterator[tuple[str, str]]:
    """(name, affix) for each way to take up to three words from one end."""
    cuts = list(re.finditer(r"(?<=[^_. ])[_. ]+(?=[^_. ])", name))
    for cut in cuts[:-4:-1]:
        if not _MEANINGFUL.search(name[cut.end() :].lower()):
            yield name[: cut.start()], "{}" + name[cut.start() :]
    for cut in cuts[:3]:
        if not _MEANINGFUL.search(name[: cut.start()].lower()):
            yield name[cut.end() :], name[: cut.end()] + "{}"


def _is_usual_affix(affix: str) -> bool:
    return (
        simplify(affix) in ("", "1", "2", "01", "x", "y", "left", "right") or named_survey(affix) is not None
    )
