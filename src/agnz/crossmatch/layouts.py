"""What the columns of radio surveys and source finders mean.

A unit here stands in only where the file states none, as in CSV.
"""

from dataclasses import dataclass

import pyarrow as pa

from agnz.catalogue import find_column


@dataclass(frozen=True)
class Quantity:
    """The names that a column may have, and its unit if that goes without saying."""

    names: str = ""
    unit: str | None = None

    def find(self, schema: pa.Schema) -> str | None:
        return find_column(schema, *self.names.split()) if self.names else None


@dataclass(frozen=True, kw_only=True)
class Layout:
    name: str
    # A table has this layout if it has one of the names in each entry.
    signature: tuple[str, ...]
    ra_error: Quantity = Quantity()
    dec_error: Quantity = Quantity()
    flux: Quantity = Quantity()
    frequency_mhz: float | None = None
    frequency: Quantity = Quantity()
    # The major axis: deconvolved, unless `beam` is there to be taken out.
    size: Quantity = Quantity()
    beam: Quantity = Quantity()
    size_is_limit: Quantity = Quantity()
    island: Quantity = Quantity()
    # (column, regular expression): the cells that mark a row as such.
    multi_component: tuple[tuple[str, str], ...] = ()
    confused: tuple[tuple[str, str], ...] = ()


_NOT_ZERO = r"[1-9].*|true"

_KNOWN = [
    Layout(
        name="SUMSS",
        signature=("St", "Mosaic dMajAxis"),
        ra_error=Quantity("e_RAJ2000", "arcsec"),
        dec_error=Quantity("e_DEJ2000", "arcsec"),
        flux=Quantity("St", "mJy"),
        frequency_mhz=843.0,
        size=Quantity("dMajAxis", "arcsec"),
    ),
    Layout(
        name="NVSS",
        signature=("S1.4 S1_4", "NVSS l_MajAxis"),
        ra_error=Quantity("e_RAJ2000", "s"),
        dec_error=Quantity("e_DEJ2000", "arcsec"),
        flux=Quantity("S1.4 S1_4", "mJy"),
        frequency_mhz=1400.0,
        size=Quantity("MajAxis", "arcsec"),
        size_is_limit=Quantity("l_MajAxis"),
        confused=(("f_resFlux", r"[PS]\*?"),),
    ),
    Layout(
        name="FIRST",
        signature=("Fint", "FIRST SIDEPROB"),
        flux=Quantity("Fint", "mJy"),
        frequency_mhz=1400.0,
        size=Quantity("Maj MAJOR", "arcsec"),
    ),
    Layout(
        name="G4Jy",
        signature=("S_NVSSorSUMSS", "centroid_RAJ2000"),
        ra_error=Quantity("err_centroid_RAJ2000", "arcsec"),
        dec_error=Quantity("err_centroid_DEJ2000", "arcsec"),
        flux=Quantity("S_NVSSorSUMSS", "Jy"),
        frequency=Quantity("Freq", "MHz"),
        size=Quantity("angular_size", "arcsec"),
        size_is_limit=Quantity("angular_size_limit"),
        multi_component=(("morphology", "double|triple|complex"), ("ncmp_NVSSorSUMSS", r"[2-9].*|1\d.*")),
        confused=(("confusion_flag", _NOT_ZERO),),
    ),
    Layout(
        name="Selavy",
        signature=("flux_int", "ra_deg_cont ra_hms_cont"),
        ra_error=Quantity("ra_err", "arcsec"),
        dec_error=Quantity("dec_err", "arcsec"),
        flux=Quantity("flux_int", "mJy"),
        frequency=Quantity("freq", "MHz"),
        size=Quantity("maj_axis_deconv", "arcsec"),
        island=Quantity("island_id"),
        multi_component=(("has_siblings", _NOT_ZERO),),
        confused=(("fit_is_estimate", _NOT_ZERO),),
    ),
    Layout(
        name="PyBDSF",
        signature=("Total_flux", "Isl_id", "E_RA"),
        ra_error=Quantity("E_RA", "deg"),
        dec_error=Quantity("E_DEC", "deg"),
        flux=Quantity("Total_flux", "Jy"),
        size=Quantity("DC_Maj", "deg"),
        island=Quantity("Isl_id"),
        multi_component=(("S_Code", "[MC]"),),
    ),
    Layout(
        name="Aegean",
        signature=("int_flux", "island", "err_ra"),
        ra_error=Quantity("err_ra", "deg"),
        dec_error=Quantity("err_dec", "deg"),
        flux=Quantity("int_flux", "Jy"),
        size=Quantity("a", "arcsec"),
        beam=Quantity("psf_a", "arcsec"),
        island=Quantity("island"),
        multi_component=(("source", _NOT_ZERO),),
    ),
]

_ANY_TABLE = Layout(
    name="a table of positions",
    signature=(),
    ra_error=Quantity("ra_err ra_error e_ra err_ra e_RAJ2000 sigra ra_err_arcsec position_error pos_err"),
    dec_error=Quantity(
        "dec_err dec_error e_dec err_dec e_DEJ2000 sigdec dec_err_arcsec position_error pos_err"
    ),
    flux=Quantity("radio_flux_mjy flux_mjy flux_jy Total_flux int_flux flux_int Fint FRad radio_flux flux"),
    frequency=Quantity("frequency_mhz freq_mhz frequency freq"),
    size=Quantity("size_arcsec angular_size DC_Maj maj_axis_deconv"),
    multi_component=(("S_Code", "[MC]"),),
)


def recognise(schema: pa.Schema) -> Layout:
    """The layout of a known survey or source finder, or else the one that assumes no units."""
    for layout in _KNOWN:
        if all(Quantity(names).find(schema) for names in layout.signature):
            return layout
    return _ANY_TABLE
