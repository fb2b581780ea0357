import numpy as np
import pytest

from agnz.models import glowacki


@pytest.fixture(scope="session")
def largess_file(shared):
    return shared / "data/published/largess/jhyc_wise_spec.txt"


@pytest.fixture(scope="session")
def largess(largess_file):
    return glowacki.read_largess(largess_file)


@pytest.fixture(scope="session")
def simulated():
    """A stand-in for LARGESS, drawn from the shipped model."""
    draws = glowacki.load("glowacki2017").draw(3000, np.random.default_rng(0))
    magnitudes = [draws.photometry.magnitude(band, "vega")[0] for band in ("w1", "w2", "w3", "w3")]
    flux = np.geomspace(1, 1000, 3000)
    return glowacki.Largess(np.zeros(3000), draws.z, draws.class_index, np.column_stack(magnitudes), flux)
