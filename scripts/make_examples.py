"""Write the simulated catalogues in examples/: `python -m scripts.make_examples`."""

from pathlib import Path

import numpy as np
from astropy.table import MaskedColumn, Table

import agnz
from agnz.models.simulate import observed
from agnz.photometry import BANDS, SDSS, WISE

FOLDER = Path(__file__).parents[1] / "examples"


def catalogue(name: str, bands: tuple[str, ...], rows: int, **priors: object) -> Table:
    """In the columns that AllWISE and SDSS use, at random positions in one square degree."""
    rng, model = np.random.default_rng(1), agnz.load(name)
    draws = model.draw(rows, rng, **priors)
    photometry = observed(draws.photometry, [BANDS[band] for band in bands], rng)
    table = Table({"name": [f"SIM{row:04}" for row in range(rows)]})
    table["ra"], table["dec"] = (150 + rng.random(rows)).round(5), (2 + rng.random(rows)).round(5)
    for place, band in enumerate(bands):
        if band == "radio":
            table["radio_flux_mjy"] = (photometry.flux[place] * 3631e-6).round(2)
            continue
        value, error = photometry.magnitude(band, "asinh" if band in SDSS else "vega")
        names = (f"psfMag_{band}", f"psfMagErr_{band}") if band in SDSS else (f"{band}mpro", f"{band}sigmpro")
        is_unseen = ~(photometry.flux[place] > 2 * photometry.error[place]) & (band in WISE[:2])
        table[names[0]] = MaskedColumn(value.round(3), mask=is_unseen)
        table[names[1]] = MaskedColumn(error.round(3), mask=is_unseen | photometry.is_limit[place])
    table["ebv"] = 0.0
    table["z_spec"] = np.ma.masked_invalid(draws.z.round(4))
    table["spec_class"] = np.char.upper(model.classes)[draws.class_index]
    return table


if __name__ == "__main__":
    catalogue("radio", (*WISE, "radio"), 500).write(FOLDER / "radio_sources.csv", overwrite=True)
    points = catalogue("quasar", (*SDSS, *WISE[:2]), 500, class_fractions={"qso": 0.4})
    points.write(FOLDER / "point_sources.csv", overwrite=True)
