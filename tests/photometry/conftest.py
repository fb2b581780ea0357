import pytest

from agnz.core.errors import naming_shell_options


@pytest.fixture(autouse=True)
def _shell_options():
    with naming_shell_options():
        yield
