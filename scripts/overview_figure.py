"""Draw docs/images/overview.png from held-out real sources: `python -m scripts.overview_figure`."""

import numpy as np

import agnz
from agnz import plots
from agnz.core.columns import floats
from agnz.plots.style import panels, save
from scripts.builtin.folds import fold_model
from scripts.held_out import DOCS, WISE_AND_RADIO, columns, held_out_radio, in_folds


def main() -> None:
    figure, (source, sample, quasars) = panels(3, size=(4.3, 3.7))
    radio = held_out_radio().predict(columns(in_folds("largess", 0, 1), WISE_AND_RADIO))
    z = floats(radio.arrow["z_spec"])
    # The source whose class is least certain between a galaxy and a quasar shows the parts best.
    shares = [floats(radio.arrow[f"p_{name}"]) for name in ("lerg", "herg", "qso")]
    row = int(np.nanargmax(np.min(shares, axis=0)))
    plots.pz(radio, row, z_true=z[row], ax=source).set_title(
        "A radio source of uncertain class", fontsize="medium"
    )

    plots.nz(agnz.nz(radio, include="extrapolated"), truth=z, ax=sample)
    sample.set_xlim(0, 2.6)
    sample.set_title(f"{len(z):,} radio sources, from WISE and radio flux", fontsize="medium")

    found = fold_model("quasar", 0).predict(in_folds("dr5q", 0)).arrow
    plots.photoz(floats(found["z_spec"]), floats(found["z_median"]), ax=quasars)
    quasars.set_title(f"{len(found):,} quasars, most from SDSS alone", fontsize="medium")
    (DOCS / "images").mkdir(exist_ok=True)
    save(figure, DOCS / "images/overview.png", overwrite=True, dpi=130)


if __name__ == "__main__":
    main()
