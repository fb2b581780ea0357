"""The commands on whole populations: `simulate`, `completeness` and `lf`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli import analyse, options
from agnz.cli.console import progress, say
from agnz.cli.options import option_group, parse_numbers, with_value
from agnz.cli.reading import with_reading_options
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    from agnz.analysis import Run, Summary

Seed = Annotated[int, with_value("--seed", "N", "The same seed gives the same sources.")]
BandName = Annotated[
    str | None,
    with_value("--band", "BAND", "The band of the magnitudes; i by default, or w1 for radio sources."),
]
ZBins = Annotated[str | None, with_value("--z-bins", "Z,Z,...", "The edges of the redshift bins.")]
TableOutput = Annotated[
    str | None, analyse.output_option("Save the bins as a table, or everything as .json.")
]


@with_reading_options
def _survey(
    bands: Annotated[
        str | None, with_value("--bands", "A,B,...", "The bands observed, such as w1,w2.")
    ] = None,
    surveys: Annotated[
        str | None, with_value("--surveys", "A,B,...", "Observe all the bands of these, such as lsst,wise.")
    ] = None,
    depth: Annotated[
        list[str] | None,
        with_value(
            "--depth", "BAND=MAG", "The 5-sigma limit of a band or survey: Vega in WISE, mJy for radio."
        ),
    ] = None,
    like: Annotated[
        str | None,
        with_value("--like", "CATALOGUE", "Take the bands, errors and gaps of this real catalogue."),
    ] = None,
    noise: Annotated[float, with_value("--noise", "FACTOR", "A factor on every error.")] = 1.0,
    *,
    reading: dict[str, Any],
) -> dict[str, Any]:
    depths = options.parse_named_numbers(depth, "--depth")
    return {"bands": bands, "surveys": surveys, "depth": depths, "like": like, "noise": noise, **reading}


_with_survey_options = option_group("survey", _survey)


@_with_survey_options
def simulate_command(
    model: options.ModelName = None,
    output: options.Output = None,
    rows: Annotated[int, typer.Option("--rows", "-n", metavar="N", help="How many sources.")] = 1000,
    of_class: Annotated[str | None, with_value("--class", "CLASS", "Draw this class alone.")] = None,
    z: Annotated[
        str | None, with_value("--z", "Z[,Z]", "The true redshift, or a range to fill evenly.")
    ] = None,
    magnitude: Annotated[
        str | None,
        with_value("--magnitude", "MAG[,MAG]", "The true magnitude or range: Vega in WISE, else AB."),
    ] = None,
    band: BandName = None,
    flux: Annotated[
        str | None, with_value("--flux", "MJY[,MJY]", "The true 1.4 GHz flux, or a range.")
    ] = None,
    seed: Seed = 0,
    class_fractions: options.ClassFractions = None,
    redshift_prior: options.RedshiftPrior = None,
    overwrite: options.Overwrite = False,
    *,
    survey: dict[str, Any],
) -> None:
    """Draw a noisy catalogue from a model, with each source's true redshift and class."""
    if output is None:
        raise AgnzError("say where the catalogue goes: -o FILE, or -o - for CSV on standard output")
    options.start_computing(None)

    from agnz.catalogue import open_writer
    from agnz.models.simulate import simulated_chunks

    analyse.check_outputs(
        [*options.model_files(model, redshift_prior), survey["like"]], output, overwrite=overwrite
    )
    chosen = options.load_model(model, redshift_prior=redshift_prior)
    settings: dict[str, Any] = survey | {
        "seed": seed,
        "class_fractions": options.parse_fractions(class_fractions),
        "of_class": of_class,
        "z": parse_numbers(z, "--z"),
        "magnitude": parse_numbers(magnitude, "--magnitude"),
        "band": band,
        "flux": parse_numbers(flux, "--flux"),
    }
    meta = {"simulated": True, "model": chosen.identity(), **settings}
    with (
        open_writer(output, overwrite=overwrite, meta=meta) as writer,
        progress("Simulating", rows) as advance,
    ):
        for chunk in simulated_chunks(chosen, rows, **settings):
            writer.write(chunk)
            advance(len(chunk))
    say(f"Wrote {rows:,} simulated rows to {output}.")


def _settings_of(result: Summary) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if isinstance(value, str | int | float)}


@options.with_model_options
@_with_survey_options
def completeness_command(
    model: options.ModelName = None,
    of_class: Annotated[
        str | None, with_value("--class", "CLASS,...", "The classes simulated and sought: qso, or lerg,herg.")
    ] = None,
    min_probability: Annotated[
        float | None,
        with_value("--min-probability", "P", "Keep the sources above this; 0.5 unless there is only --cut."),
    ] = None,
    z_range: Annotated[
        str | None, with_value("--z-range", "Z,Z", "The redshifts sought: 2.2,3.5 or 2,inf.")
    ] = None,
    brighter_than: Annotated[
        list[str] | None,
        with_value("--brighter-than", "BAND=MAG", "A cut on measured magnitude, such as g=21.5."),
    ] = None,
    cut: Annotated[
        list[str] | None,
        with_value("--cut", "CONDITION", "A cut on bands or results, such as 'w1-w2>0.8 and z_median>2'."),
    ] = None,
    include: Annotated[
        str | None, with_value("--include", "KIND,...", "Consider these sources too: poor_fit, extrapolated.")
    ] = None,
    z_bins: ZBins = None,
    magnitude_bins: Annotated[
        str | None, with_value("--magnitude-bins", "MAG,MAG,...", "The edges in true magnitude.")
    ] = None,
    band: BandName = None,
    flux_bins: Annotated[
        str | None, with_value("--flux-bins", "MJY,MJY,...", "Edges in 1.4 GHz flux, in place of magnitude.")
    ] = None,
    drawn_from: Annotated[
        str | None, with_value("--drawn-from", "NAME_OR_FILE", "Draw the sources from another model.")
    ] = None,
    sources: Annotated[int, with_value("--sources", "N", "How many to simulate in each cell.")] = 400,
    seed: Seed = 0,
    json: analyse.Json = False,
    output: TableOutput = None,
    figure: analyse.Figure = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
    *,
    survey: dict[str, Any],
    model_options: dict[str, Any],
) -> None:
    """Find the share of a class that passes your cuts, by redshift and magnitude, at your survey's depth."""
    options.start_computing(threads)

    from agnz.analysis import completeness

    source = analyse.Input([survey["like"]], [*filter(None, [model, drawn_from])], model_options, None, None)
    analyse.check_summary_outputs(source, output, figure, overwrite=overwrite)
    result = completeness(
        options.load_model(model, **model_options),
        of_class=of_class,
        min_probability=min_probability,
        z_range=parse_numbers(z_range, "--z-range"),
        brighter_than=options.parse_named_numbers(brighter_than, "--brighter-than"),
        cuts=cut or (),
        include=include or (),
        z_bins=parse_numbers(z_bins, "--z-bins"),
        magnitude_bins=parse_numbers(magnitude_bins, "--magnitude-bins"),
        band=band,
        flux_bins=parse_numbers(flux_bins, "--flux-bins"),
        drawn_from=drawn_from,
        sources=sources,
        seed=seed,
        watch=lambda total: progress("Simulating", total),
        **survey,
    )
    analyse.save_and_show(result, output, figure, meta=_settings_of(result), json=json, overwrite=overwrite)


@analyse.analysis_command
def lf_command(
    source: analyse.Input,
    area: Annotated[float, with_value("--area", "DEG2", "The area that the sample covers.")],
    flux_limit: Annotated[
        float | None,
        with_value("--flux-limit", "MJY", "Radio sources: the limit, at the catalogue's frequency."),
    ] = None,
    magnitude_limit: Annotated[
        list[str] | None,
        with_value("--magnitude-limit", "BAND=MAG", "Quasars: the dereddened limit, as i=20.2."),
    ] = None,
    z_bins: ZBins = None,
    luminosity_bins: Annotated[
        str | None, with_value("--luminosity-bins", "X,X,...", "The edges, or one width: 0.4 dex or 0.5 mag.")
    ] = None,
    quantity: Annotated[
        str | None, with_value("--quantity", "NAME", "Quasars: abs_mag_1450, the default, or abs_mag_i_z2.")
    ] = None,
    of_class: Annotated[
        str | None, with_value("--class", "CLASS,...", "Count only these classes, such as lerg,herg.")
    ] = None,
    completeness: Annotated[
        str,
        with_value(
            "--completeness",
            "FRACTION_OR_FILE",
            "One fraction, a table from `agnz completeness`, or a curve against flux_mjy or magnitude.",
        ),
    ] = "1",
    completeness_column: Annotated[
        str | None, with_value("--completeness-column", "COLUMN", "Each row's own completeness.")
    ] = None,
    weight: analyse.Weight = None,
    include: Annotated[
        str | None, with_value("--include", "KIND,...", "Count these rows too: unmatched.")
    ] = None,
    pure: analyse.Pure = False,
    cosmology: options.Cosmology = None,
    json: analyse.Json = False,
    output: TableOutput = None,
    figure: analyse.Figure = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Estimate the radio or quasar luminosity function of a flux-limited sample, in bins of redshift."""
    from agnz.analysis import lf

    shares: float | Path = Path(completeness)
    with suppress(ValueError):
        shares = float(completeness)
    analyse.check_summary_outputs(source, output, figure, overwrite=overwrite, also_read=Path(completeness))
    passes = iter([analyse.watch])

    def watch(run: Run) -> AbstractContextManager[Callable[[int], None]]:
        """A large sample is read twice, and how it was read is told once."""
        return next(passes, lambda run: progress("Counting", run.stream.n_rows))(run)

    arguments: dict[str, Any] = {**source.arguments(reading), "watch": watch}
    result = lf(
        **arguments,
        area=area,
        flux_limit=flux_limit,
        magnitude_limit=options.parse_named_numbers(magnitude_limit, "--magnitude-limit"),
        z_bins=parse_numbers(z_bins, "--z-bins"),
        luminosity_bins=parse_numbers(luminosity_bins, "--luminosity-bins"),
        quantity=quantity,
        of_class=of_class,
        completeness=shares,
        completeness_column=completeness_column,
        weight=weight,
        include=include or (),
        pure=pure,
        cosmology=cosmology,
    )
    analyse.save_and_show(result, output, figure, meta=_settings_of(result), json=json, overwrite=overwrite)
