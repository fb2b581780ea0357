import subprocess
import sys

PIECE = "from agnz.core.jit import inline\n@inline\ndef piece(): return {}"
WHOLE = """
from agnz.core.jit import kernel
from piece import piece
@kernel
def whole(): return piece()
print(whole(), len(whole.stats.cache_hits))
"""


def test_a_kernel_is_cached_until_a_piece_in_another_file_changes(tmp_path):
    def run(value):
        (tmp_path / "piece.py").write_text(PIECE.format(value))
        return subprocess.check_output([sys.executable, tmp_path / "whole.py"], text=True).split()

    (tmp_path / "whole.py").write_text(WHOLE)
    assert [run(1), run(1), run(20)] == [["1", "0"], ["1", "1"], ["20", "0"]]
