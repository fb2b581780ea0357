"""Simulated skies with a known truth: hosts among unrelated sources at the density of AllWISE."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from agnz.crossmatch.sky import displace
from agnz.crossmatch.wise import ALLWISE_DENSITY

NO_HOST = -1


class Field(NamedTuple):
    """`host` is, for each radio source, the `source_id` of its host in the reference."""

    radio: dict
    reference: dict
    host: np.ndarray


def unit_vectors(ra, dec):
    ra, dec = np.radians(ra), np.radians(dec)
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def scatter(ra, dec, sigma_east, sigma_north, rng):
    east, north = rng.normal(0, sigma_east, len(ra)), rng.normal(0, sigma_north, len(ra))
    return displace(ra, dec, np.hypot(east, north), np.arctan2(east, north))


def field_magnitudes(n, rng):
    """W1 with counts that rise by 0.35 dex a magnitude and roll off near 17."""
    return 17.4 - rng.exponential(1 / (0.35 * np.log(10)), n) + rng.normal(0, 0.3, n)


def background_around(ra, dec, radius, rng, density=ALLWISE_DENSITY):
    """A Poisson field over the union of discs of `radius` arcsec; where discs overlap it is no denser."""
    centre = np.repeat(np.arange(len(ra)), rng.poisson(density * np.pi * radius**2, len(ra)))
    distance, bearing = radius * np.sqrt(rng.random(len(centre))), rng.uniform(0, 2 * np.pi, len(centre))
    new_ra, new_dec = displace(ra[centre], dec[centre], distance, bearing)
    centres, first = np.unique(unit_vectors(ra, dec), axis=0, return_index=True)
    own = first[KDTree(centres).query(unit_vectors(new_ra, new_dec))[1]] == centre
    return new_ra[own], new_dec[own]


def wise_table(ra, dec, w1):
    error = np.clip(0.2 * 10 ** (0.4 * (w1 - 17.2)), 0.02, 0.5)
    detected = w1 < 15
    return {
        "source_id": np.arange(len(ra)),
        "ra": ra,
        "dec": dec,
        "w1mpro": w1,
        "w1sigmpro": error,
        "w2mpro": w1 - 0.3,
        "w2sigmpro": np.minimum(2 * error, 0.5),
        "w3mpro": np.minimum(w1 - 2.8, 12.2),
        "w3sigmpro": np.where(detected, 0.2, np.nan),
        "ph_qual": np.where(detected, "AABU", "ABUU"),
    }


def among_background(radio, host_ra, host_dec, host_w1, rng, *, hosted=1.0, radius=100.0, **background):
    """A share `hosted` of the hosts is kept; the rest stand for those too faint to be catalogued."""
    kept = rng.random(len(host_ra)) < hosted
    ra, dec = background_around(radio["ra"], radio["dec"], radius, rng, **background)
    reference = wise_table(
        np.append(host_ra[kept], ra),
        np.append(host_dec[kept], dec),
        np.append(host_w1[kept], field_magnitudes(len(ra), rng)),
    )
    return Field(radio, reference, np.where(kept, np.cumsum(kept) - 1, NO_HOST))


def simulated_field(n, seed=0, *, error=1.0, hosted=0.7, **options):
    """Compact radio sources all over the sky, with true errors."""
    rng = np.random.default_rng(seed)
    ra, dec = rng.uniform(0, 360, n), np.degrees(np.arcsin(rng.uniform(-1, 1, n)))
    radio = dict(zip(("ra", "dec"), scatter(ra, dec, error, error, rng), strict=True))
    radio |= {
        "ra_err_arcsec": np.full(n, error),
        "dec_err_arcsec": np.full(n, error),
        "size_arcsec": np.zeros(n),
    }
    radio["radio_flux_mjy"] = 10 ** rng.uniform(0.5, 2.5, n)
    return among_background(radio, ra, dec, rng.normal(15, 1.1, n), rng, hosted=hosted, **options)


def survey_field(shared, name, seed=0, *, extra_error=None, hosted=1.0):
    """The real radio positions and hosts of a survey, with `extra_error` arcsec (RA, Dec) added if given."""
    import pyarrow.parquet as pq

    table = pq.read_table(shared / "data" / "radio" / f"{name}.parquet").to_pandas()
    chord = np.linalg.norm(
        unit_vectors(table.ra, table.dec) - unit_vectors(table.radio_ra, table.radio_dec), axis=1
    )
    # Two hosts in g4jy lie over 3 arcmin from their centroids, one of them by 8 degrees.
    table = table[np.degrees(chord) < 3 / 60]
    column = {name: table[name].to_numpy(float) for name in ("ra", "dec", "radio_ra", "radio_dec", "w1mpro")}
    rng = np.random.default_rng(seed)
    radio = {"ra": column["radio_ra"], "dec": column["radio_dec"]}
    if extra_error:
        radio["ra"], radio["dec"] = scatter(radio["ra"], radio["dec"], *extra_error, rng)
        radio["ra_err_arcsec"], radio["dec_err_arcsec"] = (
            np.full(len(table), error) for error in extra_error
        )
    return among_background(
        radio, column["ra"], column["dec"], column["w1mpro"], rng, hosted=hosted, radius=180.0
    )


def chosen_ids(result):
    return result.arrow["source_id"].fill_null(NO_HOST).to_numpy()


def true_quality(field, chosen):
    """The reliability and completeness of a choice of `source_id` for each source."""
    correct = np.sum((chosen == field.host) & (chosen != NO_HOST))
    return correct / max(np.sum(chosen != NO_HOST), 1), correct / np.sum(field.host != NO_HOST)


def nearest_by_tree(field):
    """Each source's nearest `source_id` and its distance in arcsec, found without agnz."""
    tree = KDTree(unit_vectors(field.reference["ra"], field.reference["dec"]))
    chord, nearest = tree.query(unit_vectors(field.radio["ra"], field.radio["dec"]))
    return nearest, np.degrees(2 * np.arcsin(chord / 2)) * 3600


def best_fixed_radius(field, reliability):
    """The greatest true completeness of any radius whose true reliability is at least the one given."""
    nearest, distance = nearest_by_tree(field)
    correct = np.cumsum((nearest == field.host)[np.argsort(distance)])
    reliable = correct / np.arange(1, len(correct) + 1) >= reliability
    return correct[reliable].max(initial=0) / np.sum(field.host != NO_HOST)
