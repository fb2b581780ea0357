"""Cells of text to typed columns and back, without changing what they say."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from agnz.core.columns import NUMBER, from_numpy, matches, unit_of

# These are blanks among numbers, and themselves among names.
BLANKS = ("", "null", "NULL", "Null", "NA", "N/A", "n/a", "#N/A", "None", "--", "---", "\\N", "<NA>")
COMMA_NUMBER = "([+\\-\u2212]?" r"\d*),(\d+(?:[eE][+-]?\d+)?)"
# The kinds of column, narrowest first. Whole numbers with a plus sign, such as degrees, stay text.
TYPES = {name: pa.type_for_alias(name) for name in ("null", "bool", "int64", "uint64")}
TYPES |= {"signed": pa.string(), "double": pa.float64()}
TYPES |= {f"vector{width}": pa.list_(pa.float64(), width) for width in range(2, 33)} | {"string": pa.string()}
# A float would alter these: leading zeros, over 53 bits, and hexadecimal that looks like an exponent.
_NAME_LIKE = r"[+-]?0\d+|-?\d{17,}(\.0*)?|\d\d+[eE]\d+|\d[eE]\d{3,}"
# Names and angles such as -0012, +27 04 and -00:30:12.5 cannot call anything in a spreadsheet.
_FORMULA = r"""'*\s*(?:[=@].|[+-].*[^\pL\pN .:_'"°-])"""
DEREDDENED = r"de-?reddened|(extinction|dust|reddening)[ -]corrected|corrected for (galactic )?(ext|dust|red)"
# The units and descriptions without which a flux, or a position, would be misread.
FLUX_NOTES = {
    "unit": r"Jy|AB|Vega|(?i:magg|mgy)|m\W*2.*Hz|Hz.*m\W*2",
    "description": rf"(?<!1\.4)(?<!1\.4 )[MG]Hz|(?<!Absolute )\bAB\b|(?i:vega|{DEREDDENED})",
}
_POSITION, _NOT_DEGREES = r"(?i)(?<![a-z])(ra|de|alpha|delta|right_asc)", r"rad(ians?)?|h(r|ours?|ourangle)?"
_NO_TEXT = pa.nulls(1, pa.string())[0]
_as_array = lru_cache(from_numpy)

type Kinds = frozenset[str]


def type_of(kinds: Kinds) -> pa.DataType:
    """The narrowest type among these kinds."""
    return next((kind for name, kind in TYPES.items() if name in kinds), pa.string())


def infer(text: pa.Array, kinds: Kinds, *, decimal_comma: bool = False) -> tuple[Kinds, pa.Array]:
    """Those of `kinds` that hold all these cells exactly, and the cells as the narrowest of them."""
    text = _without(pc.utf8_trim_whitespace(text), [""])
    if decimal_comma:  # in text too, whose numbers may be photometry
        text = _ungrouped(text, "[. \u00a0\u202f]", ",")
        text = pc.replace_substring_regex(text, f"^{COMMA_NUMBER}$", r"\1.\2")
    if kinds - {"string"}:
        possible, values = _values(_without(text, BLANKS), kinds)
        kinds &= possible | {"string"}
        if type_of(kinds) != pa.string():
            return kinds, values.cast(type_of(kinds))
    return kinds, unescape_formulas(text)


def _values(cells: pa.Array, kinds: Kinds) -> tuple[set[str], pa.Array]:
    if cells.null_count == len(cells):
        return set(TYPES), pa.nulls(len(cells))
    if "bool" in kinds and _all_match(cells, "(?i:true|false)"):
        return {"bool"}, cells.cast(pa.bool_())
    if _all_match(cells, r"0|-?[1-9]\d*"):
        for kind in ("int64", "uint64"):
            with suppress(pa.ArrowInvalid):
                numbers = cells.cast(TYPES[kind])
                least, most = pc.min_max(numbers).as_py().values()
                holds = {kind: True, "signed": True, "double": max(most, -least) <= 2**53}
                return {name for name, able in ({"uint64": least >= 0} | holds).items() if able}, numbers
    # TOPCAT writes a vector as (1.5, 2.5).
    if _all_match(cells, rf"\({NUMBER}(, ?{NUMBER})+\)") and pc.match_substring(cells, ".").true_count:
        lists = pc.split_pattern_regex(pc.utf8_slice_codeunits(cells, 1, -1), ", ?")
        least, most = pc.min_max(pc.list_value_length(lists)).as_py().values()
        return {f"vector{most}"} if least == most else set(), lists
    # Among measurements, 012 is only twelve; but a column that starts as names stays names.
    if "int64" in kinds and matches(cells, _NAME_LIKE).true_count:
        return set(), cells
    with suppress(pa.ArrowInvalid):
        return {"double", "signed"} if _all_match(cells, r"[+-]?\d+") else {"double"}, _as_floats(cells)
    return set(), cells


def _as_floats(cells: pa.Array) -> pa.Array:
    """A typographic minus, Fortran's exponent and separators of thousands are understood."""
    if not _all_match(cells, NUMBER):
        cells = pc.replace_substring(cells, "\u2212", "-")
        cells = _ungrouped(pc.replace_substring_regex(cells, r"(\.\d+)[dD]([+-]?\d+)$", r"\1e\2"), ",", r"\.")
        cells.drop_null()[:16].cast(pa.float64())  # a cast that fails is slow, so fail early
    return cells.cast(pa.float64())


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """Python tries a few cells first, since Arrow compiles the pattern anew at every call."""
    few = filter(None, cells[:4].to_pylist())
    return all(re.fullmatch(pattern, cell) for cell in few) and not matches(cells, pattern).false_count


def _without(text: pa.Array, blanks: Sequence[str]) -> pa.Array:
    is_blank = pc.is_in(text, _as_array(tuple(blanks)))
    return pc.if_else(is_blank, _NO_TEXT, text) if is_blank.true_count else text


def _ungrouped(text: pa.Array, separator: str, point: str) -> pa.Array:
    """Without separators of thousands, where the decimal point shows that this is what they are."""
    grouped = matches(text, rf"[+-]?\d{{1,3}}({separator}\d{{3}})+{point}\d+")
    return pc.if_else(grouped, pc.replace_substring_regex(text, separator, ""), text)


def declared_cells(text: pa.Array, kind: pa.DataType, blanks: Sequence[str] = ()) -> pa.Array:
    """Cells in the type that a header declares. Among numbers, any run of dashes is blank."""
    text = pc.utf8_trim_whitespace(text)
    if kind == pa.string():
        return _without(text, ["", *blanks])
    text = _without(text, [*BLANKS, *blanks, "...", *("-" * length for length in range(1, 21))])
    with suppress(pa.ArrowInvalid):
        text[:16].cast(kind)
        return text.cast(kind)
    return (_as_floats(text) if pa.types.is_floating(kind) else pc.utf8_ltrim(text, "+")).cast(kind)


def escape_formulas(text: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run goes behind an apostrophe, which reading takes off again."""
    if not pc.match_substring_regex(text, r"^[=@+'\s-]").true_count:
        return text
    return pc.replace_substring_regex(text, f"(?s)^({_FORMULA})", r"'\1")


def unescape_formulas(text: pa.Array) -> pa.Array:
    if not pc.starts_with(text, "'").true_count:
        return text
    return pc.replace_substring_regex(text, f"(?s)^'({_FORMULA})", r"\1")


def decides_meaning(name: str, key: str, text: str) -> bool:
    """Whether the column would be misread without this text as its "unit" or "description"."""
    is_angle = (
        key == "unit" and re.fullmatch(_NOT_DEGREES, text) and (text == "rad" or re.search(_POSITION, name))
    )
    return bool(is_angle or re.search(FLUX_NOTES[key], text))


def unit_columns(schema: pa.Schema) -> dict[str, str]:
    """{name: text} of the constant columns by which a CSV file keeps what decides a flux's meaning."""
    result = {}
    for field in schema:
        unit, name = unit_of(field) or "", field.name.casefold().removesuffix("_err")
        # Surveys that measure in nanomaggies have names that say so.
        is_evident = name.strip("])").endswith(tuple(f"{mark}{unit.casefold()}" for mark in "_[(")) or (
            re.search("magg|mgy", unit, re.I) and re.fullmatch(r"[a-z]*flux(_\w+)?", name)
        )
        for key in FLUX_NOTES if unit or pa.types.is_floating(field.type) else ():
            text = (field.metadata or {}).get(key.encode(), b"").decode()
            if decides_meaning(field.name, key, text) and not (key == "unit" and is_evident):
                result[f"{field.name}_{key}"] = text
    return {name: text for name, text in result.items() if name not in schema.names}
