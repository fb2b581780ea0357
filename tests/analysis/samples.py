"""Predictions whose truth is known exactly, and small simulated catalogues."""

from functools import cache

import numpy as np
import pyarrow as pa

import agnz
from agnz.catalogue import as_arrow
from agnz.models import Prediction
from agnz.redshift import MixturePDF

CLASSES = ("lerg", "herg", "qso", "sf")
Z_MAX = 8.0


def gaussian_prediction(
    means, widths, *, probabilities=None, flags=0, classes=CLASSES, assumes=None, **columns
):
    """p(z) is a Gaussian for each row. A NaN mean makes a row with no answer."""
    means = np.asarray(means, dtype=float)
    variances = np.broadcast_to(np.square(widths), means.shape)
    pdf = MixturePDF.from_dense(
        np.ones((len(means), 1)), means[:, None], variances[:, None], z_min=0, z_max=Z_MAX, log_offset=None
    )
    if probabilities is None:
        probabilities = np.full((len(means), len(classes)), 1 / len(classes))
    probabilities = np.where(np.isnan(means)[:, None], np.nan, probabilities)
    columns |= {f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)}
    columns["quality_flags"] = np.broadcast_to(flags, means.shape).astype(np.int32)
    meta = {
        "model": "toy",
        "classes": classes,
        "z_range": (0, Z_MAX),
        "redshift_class": assumes,
        "z_edges": (0.4, 1),
    }
    return Prediction(pa.table(columns), pdf, meta)


def scored_sample(rows, seed=0, overconfidence=1.0):
    """A prediction far from the ends of its range, with its means, widths, redshifts and labels."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(2.5, 4, rows).astype(np.float32).astype(float)
    widths = rng.choice([0.125, 0.25, 0.375], rows)
    z = means + overconfidence * widths * rng.standard_normal(rows)
    probabilities = rng.dirichlet(np.full(4, 0.6), rows)
    index = (rng.random((rows, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    labels = np.array(CLASSES)[index]
    prediction = gaussian_prediction(means, widths, probabilities=probabilities, z_spec=z, spec_class=labels)
    return prediction, means, widths, z, probabilities, labels


@cache
def radio_sources(rows=400, seed=0):
    return as_arrow(agnz.simulate("radio", rows, seed=seed, bands=["w1", "w2", "w3", "w4", "radio"]))


@cache
def point_sources(rows=400):
    return as_arrow(agnz.simulate("quasar", rows, bands=[*"ugriz", "w1", "w2"], class_fractions={"qso": 0.5}))


def w1_of(table):
    return 22.5 - 2.699 - 2.5 * np.log10(np.maximum(column(table, "w1_ab_nmgy"), 1e-3))


def column(table, name):
    return np.array(table[name].to_pylist(), dtype=float)
