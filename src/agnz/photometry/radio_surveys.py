"""What the columns of radio surveys and source finders mean.

A unit here stands in only where the file states none, as in CSV.
"""

from dataclasses import dataclass

import pyarrow as pa

from agnz.core.columns import find_column, is_text


@dataclass(frozen=True)
class UsualColumn:
    """The names that a column may have, between spaces, and its unit if that goes without saying."""

    names: str = ""
    unit: str | None = None

    def find(self, schema: pa.Schema) -> str | None:
        # Selavy's VOTables identify each column as col_NAME.
        return find_column(schema, *(start + name for name in self.names.split() for start in ("", "col_")))


@dataclass(frozen=True, kw_only=True)
class RadioSurvey:
    """One survey's catalogue, or one source finder's output.

    Attributes
    ----------
    signature
        A table is this survey's if it has a flux column, and one of the names in each entry.
    designation
        How the names of its sources begin. This tells apart surveys that share a source finder's columns.
    size
        The major axis: deconvolved, unless there is a `beam` to be taken out.
    multi_component, confused
        (column, regular expression): the cells that mark a row as such.
    """

    name: str
    citation: str | None = None
    signature: tuple[str, ...] = ()
    designation: str | None = None
    ra_error: UsualColumn = UsualColumn()
    dec_error: UsualColumn = UsualColumn()
    flux: UsualColumn = UsualColumn()
    frequency_mhz: float | None = None
    frequency: UsualColumn = UsualColumn()
    size: UsualColumn = UsualColumn()
    beam: UsualColumn = UsualColumn()
    size_is_limit: UsualColumn = UsualColumn()
    island: UsualColumn = UsualColumn()
    multi_component: tuple[tuple[str, str], ...] = ()
    confused: tuple[tuple[str, str], ...] = ()


def _made_with_pybdsf(
    name: str, designation: str, mhz: float, error_unit: str | None, *signature: str, citation: str
) -> RadioSurvey:
    """A survey that keeps PyBDSF's names, or VizieR's for them, but gives mJy and arcsec."""
    return RadioSurvey(
        name=name,
        citation=citation,
        signature=signature,
        designation=designation,
        ra_error=UsualColumn("E_RA e_RAJ2000 e_RAdeg", error_unit),
        dec_error=UsualColumn("E_DEC e_DEJ2000 e_DEdeg", error_unit),
        flux=UsualColumn("Total_flux_Gaussian Fgauss Total_flux Total_flux_Source Ftot SpeakTot", "mJy"),
        frequency_mhz=mhz,
        size=UsualColumn("DC_Maj DCMaj", "arcsec"),
        island=UsualColumn("Isl_id IslId"),
        multi_component=(("S_Code SCode", "[MCZ]"),),
    )


_RACS = "McConnell et al. 2020, PASA 37, e048"
_NOT_ZERO = r"[1-9].*|true"
_DESIGNATION_COLUMNS = "Source_Name Component_name CompName Source Name RACS-DR1"

RADIO_SURVEYS = (
    RadioSurvey(
        name="SUMSS",
        citation="Mauch et al. 2003, MNRAS 342, 1117",
        signature=("Mosaic dMajAxis",),
        ra_error=UsualColumn("e_RAJ2000", "arcsec"),
        dec_error=UsualColumn("e_DEJ2000", "arcsec"),
        flux=UsualColumn("St", "mJy"),
        frequency_mhz=843.0,
        size=UsualColumn("dMajAxis", "arcsec"),
    ),
    RadioSurvey(
        name="NVSS",
        citation="Condon et al. 1998, AJ 115, 1693",
        signature=("NVSS l_MajAxis",),
        ra_error=UsualColumn("e_RAJ2000 e_RAs", "s"),
        dec_error=UsualColumn("e_DEJ2000 e_DEs", "arcsec"),
        flux=UsualColumn("S1.4 S1_4", "mJy"),
        frequency_mhz=1400.0,
        size=UsualColumn("MajAxis", "arcsec"),
        size_is_limit=UsualColumn("l_MajAxis"),
        confused=(("f_resFlux", r"[PS]\*?"),),
    ),
    RadioSurvey(
        name="FIRST",
        citation="Becker et al. 1995, ApJ 450, 559",
        signature=("FIRST SIDEPROB",),
        flux=UsualColumn("Fint", "mJy"),
        frequency_mhz=1400.0,
        size=UsualColumn("Maj MAJOR", "arcsec"),
    ),
    RadioSurvey(
        name="G4Jy",
        citation="White et al. 2020, PASA 37, e018",
        signature=("centroid_RAJ2000",),
        ra_error=UsualColumn("err_centroid_RAJ2000", "arcsec"),
        dec_error=UsualColumn("err_centroid_DEJ2000", "arcsec"),
        flux=UsualColumn("S_NVSSorSUMSS", "Jy"),
        frequency=UsualColumn("Freq", "MHz"),
        size=UsualColumn("angular_size", "arcsec"),
        size_is_limit=UsualColumn("angular_size_limit"),
        multi_component=(("morphology", "double|triple|complex"), ("ncmp_NVSSorSUMSS", r"[2-9].*|1\d.*")),
        confused=(("confusion_flag", _NOT_ZERO),),
    ),
    _made_with_pybdsf(
        "LoTSS", "ILT", 144.0, "arcsec", "Mosaic_ID SpeakTot", citation="Shimwell et al. 2017, A&A 598, A104"
    ),
    _made_with_pybdsf(
        "VLASS",
        "VLASS",
        3000.0,
        "deg",
        "Component_name CompName Peak_to_ring",
        citation="Lacy et al. 2020, PASP 132, 035001",
    ),
    _made_with_pybdsf(
        "RACS-low", "RACS-DR1", 887.5, "arcsec", "Total_flux_Source RACS-DR1", "E_RA RACS-DR1", citation=_RACS
    ),
    _made_with_pybdsf("RACS-mid", "RACS-MID", 1367.5, None, citation=_RACS),
    _made_with_pybdsf("RACS-high", "RACS-HIGH", 1655.5, None, citation=_RACS),
    # Its columns are LoTSS's, so it would otherwise be given LoTSS's frequency.
    _made_with_pybdsf("LoLSS", "LOL", 54.0, "arcsec", citation="de Gasperin et al. 2021, A&A 648, A104"),
    RadioSurvey(
        name="TGSS",
        citation="Intema et al. 2017, A&A 598, A78",
        signature=("TGSSADR Mosaic_name",),
        designation="TGSS",
        ra_error=UsualColumn("E_RA e_RAJ2000", "arcsec"),
        dec_error=UsualColumn("E_DEC e_DEJ2000", "arcsec"),
        flux=UsualColumn("Total_flux Stotal", "mJy"),
        frequency_mhz=150.0,
        multi_component=(("Source_code Code", "[MC]"),),
    ),
    RadioSurvey(
        name="GLEAM",
        citation="Hurley-Walker et al. 2017, MNRAS 464, 1146",
        signature=("int_flux_wide Fintwide",),
        ra_error=UsualColumn("err_RAJ2000 e_RAJ2000", "deg"),
        dec_error=UsualColumn("err_DEJ2000 e_DEJ2000", "deg"),
        flux=UsualColumn("int_flux_wide Fintwide", "Jy"),
        frequency_mhz=200.0,
        size=UsualColumn("a_wide awide", "arcsec"),
        beam=UsualColumn("psf_a_wide psfawide", "arcsec"),
    ),
    RadioSurvey(
        name="Selavy",
        signature=("ra_deg_cont ra_hms_cont",),
        ra_error=UsualColumn("ra_err", "arcsec"),
        dec_error=UsualColumn("dec_err", "arcsec"),
        flux=UsualColumn("flux_int", "mJy"),
        frequency=UsualColumn("freq", "MHz"),
        size=UsualColumn("maj_axis_deconv", "arcsec"),
        island=UsualColumn("island_id"),
        multi_component=(("has_siblings", _NOT_ZERO),),
        confused=(("fit_is_estimate", _NOT_ZERO),),
    ),
    RadioSurvey(
        name="PyBDSF",
        signature=("Isl_id", "E_RA"),
        ra_error=UsualColumn("E_RA", "deg"),
        dec_error=UsualColumn("E_DEC", "deg"),
        flux=UsualColumn("Total_flux", "Jy"),
        size=UsualColumn("DC_Maj", "deg"),
        island=UsualColumn("Isl_id"),
        multi_component=(("S_Code", "[MC]"),),
    ),
    RadioSurvey(
        name="Aegean",
        signature=("island", "err_ra"),
        ra_error=UsualColumn("err_ra", "deg"),
        dec_error=UsualColumn("err_dec", "deg"),
        flux=UsualColumn("int_flux", "Jy"),
        size=UsualColumn("a", "arcsec"),
        beam=UsualColumn("psf_a", "arcsec"),
        island=UsualColumn("island"),
        multi_component=(("source", _NOT_ZERO),),
    ),
)

ANY_RADIO_TABLE = RadioSurvey(
    name="a table of positions",
    ra_error=UsualColumn("ra_err ra_error e_ra err_ra e_RAJ2000 sigra ra_err_arcsec position_error pos_err"),
    dec_error=UsualColumn(
        "dec_err dec_error e_dec err_dec e_DEJ2000 sigdec dec_err_arcsec position_error pos_err"
    ),
    flux=UsualColumn(
        "radio_flux_mjy flux_mjy flux_jy Total_flux int_flux flux_int Fint FRad Ftot radio_flux flux"
    ),
    frequency=UsualColumn("frequency_mhz freq_mhz frequency freq"),
    size=UsualColumn("size_arcsec angular_size DC_Maj DCMaj maj_axis_deconv"),
    multi_component=(("S_Code SCode", "[MC]"),),
)


def recognise_radio_survey(schema: pa.Schema, sample: pa.Table | None = None) -> RadioSurvey | None:
    """The survey that a table comes from: by its sources' names in `sample`, or else by its columns."""
    possible = [survey for survey in RADIO_SURVEYS if survey.flux.find(schema)]
    if sample is not None and possible:
        wanted = _DESIGNATION_COLUMNS.casefold().split()
        columns = [f.name for f in sample.schema if f.name.casefold() in wanted and is_text(f.type)]
        names = [name.strip().upper() for column in columns for name in sample[column].to_pylist() if name]
        for survey in possible:
            if survey.designation and any(name.startswith(survey.designation) for name in names):
                return survey
    for survey in possible:
        if survey.signature and all(UsualColumn(names).find(schema) for names in survey.signature):
            return survey
    return None
