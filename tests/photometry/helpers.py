import numpy as np

from agnz.catalogue import as_arrow
from agnz.core.columns import make_table
from agnz.photometry import BANDS, SDSS, WISE, ReadOptions, Request, resolve

UKIDSS = ("ukidss_y", "ukidss_j", "ukidss_h", "ukidss_k")
RADIO = Request(tuple(BANDS[name] for name in (*WISE, "radio", *SDSS)), aperture="model")
QUASAR = Request(
    tuple(BANDS[name] for name in (*SDSS, "nuv", "fuv", *UKIDSS, "w1", "w2")), point_sources=True
)
EVERY = Request(tuple(BANDS.values()), aperture="auto")


def request_for(*names, **options):
    return Request(tuple(BANDS[name] for name in names), **options)


def table_of(columns):
    """A table from {name: values}, {name: (values, unit)} or {name: (values, unit, description)}."""
    if not isinstance(columns, dict):
        return as_arrow(columns)
    padded = {
        name: (*cell, None)[:3] if isinstance(cell, tuple) else (cell, None, None)
        for name, cell in columns.items()
    }
    return make_table({name: (np.asarray(values), *rest) for name, (values, *rest) in padded.items()})


def mapped(data, request=RADIO, **options):
    return resolve(table_of(data), request, ReadOptions(**options))


def read(data, request=RADIO, **options):
    return mapped(data, request, **options).extract(table_of(data)).only(request.names)


def notes(*arguments, **options):
    return " ".join(mapped(*arguments, **options).notes)


def raised(photometry, flag):
    return (photometry.flags & flag != 0).tolist()


def flux_of(photometry, band):
    return photometry.flux[photometry.index(band)]


def error_of(photometry, band):
    return photometry.error[photometry.index(band)]


def states(photometry, band):
    """A letter for each row: d measured, l limit, - missing."""
    limits = photometry.is_limit[photometry.index(band)]
    return "".join(np.where(np.isnan(flux_of(photometry, band)), "-", np.where(limits, "l", "d")))


def nanomaggies(ab):
    return 10 ** (0.4 * (22.5 - np.asarray(ab)))


def asinh_nanomaggies(magnitude, band):
    b = {"u": 1.4e-10, "g": 0.9e-10, "r": 1.2e-10, "i": 1.8e-10, "z": 7.4e-10}[band]
    return 2e9 * b * np.sinh(-np.asarray(magnitude) * np.log(10) / 2.5 - np.log(b))
