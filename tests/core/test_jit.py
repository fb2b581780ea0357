import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from agnz.core.jit import inline

PIECE = "from agnz.core.jit import inline\n@inline\ndef piece(): return {}"
WHOLE = """
from agnz.core.jit import kernel
from piece import piece
@kernel
def whole(): return piece()
import sys
print(whole(), len(whole.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""


def test_a_kernel_is_cached_until_a_piece_in_another_file_changes(tmp_path):
    def run(value):
        (tmp_path / "piece.py").write_text(PIECE.format(value))
        return subprocess.check_output([sys.executable, tmp_path / "whole.py"], text=True).split()

    (tmp_path / "whole.py").write_text(WHOLE)
    assert run(1)[:2] == ["1", "0"]
    assert run(1) == ["1", "1", "False"], "Numba no longer loads a cached kernel without its compiler"
    assert run(20)[:2] == ["20", "0"], "Numba no longer names a kernel's cache after its __qualname__"


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    """Files stand where the cache's folders would go, which stops even root."""
    for name, text in {"piece.py": PIECE.format(7), "whole.py": WHOLE, "__pycache__": "", "home": ""}.items():
        (tmp_path / name).write_text(text)
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home" / "cache"))
    found = subprocess.check_output(
        [sys.executable, tmp_path / "whole.py"], text=True, env=os.environ | places
    )
    assert found.split()[:2] == ["7", "0"]


def test_numba_still_merges_a_piece_and_counts_no_references_in_it():
    @inline
    def piece(values, other):
        return (values if values[0] else other)[1]

    @inline
    def allocating():
        return np.zeros(3)[0]

    whole = numba.njit(lambda values: piece(values, values))
    assert whole(np.arange(2.0)) == 1
    calls = [line for line in whole.inspect_llvm(whole.signatures[0]).splitlines() if " call " in line]
    assert not any("5piece" in line for line in calls), "Numba no longer honours forceinline"
    with pytest.raises(Exception, match="NRT required"):  # If not, Numba no longer honours _nrt=False.
        numba.njit(lambda: allocating())()
