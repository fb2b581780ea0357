"""The package as users get it: built, installed away from the checkout, and run from there."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from agnz.catalogue import write_table
from tests.pipeline.samples import assert_same, read, wise_sources

ROOT = Path(__file__).parents[1]
PIP = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--no-compile",
]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def predict(site, folder, output, model="radio"):
    """Run the installed command. -S skips the .pth file through which the checkout is importable."""
    libraries = dict.fromkeys(sysconfig.get_path(kind) for kind in ("purelib", "platlib"))
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"PYTHONPATH": os.pathsep.join([str(site), *libraries])}
    env |= {"HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}
    arguments = ["predict", "in.csv", "--model", model, "-o", output]
    return run(sys.executable, "-S", site / "bin/agnz", *arguments, cwd=folder, env=env).stderr


def make_read_only(site):
    """Root ignores permissions, so a file also takes the name of each directory that a cache would need."""
    for folder in [path for path in site.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    for path in site.rglob("*"):
        path.chmod(0o555)


def files_of(site):
    paths = (path for package in ("agnz", "rail") for path in (site / package).rglob("*"))
    return {path.relative_to(site) for path in paths if path.is_file() and "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installs")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    run(*PIP, "--target", folder / "wheel", *folder.glob("*.whl"))
    yield folder
    for path in folder.rglob("*"):
        path.chmod(0o755)


def test_the_wheel_holds_every_source_and_data_file(installs):
    assert files_of(installs / "wheel") == files_of(ROOT / "src")
    assert not list((installs / "wheel/rail").rglob("__init__.py"))


def test_a_read_only_wheel_compiles_once_and_runs(installs, tmp_path):
    write_table(wise_sources(10), tmp_path / "in.csv")
    make_read_only(installs / "wheel")
    assert "Compiling" in predict(installs / "wheel", tmp_path, "first.fits")
    assert list(tmp_path.rglob("*.nbi"))
    assert "Compiling" not in predict(installs / "wheel", tmp_path, "second.fits")
    assert_same(read(tmp_path / "second.fits"), read(tmp_path / "first.fits"))
    assert read(tmp_path / "first.fits").to_pandas().z_median.between(0, 5).sum() == 9


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a git checkout")
def test_a_read_only_install_from_git_runs(tmp_path):
    run(*PIP, "--target", tmp_path / "site", f"git+{ROOT.as_uri()}")
    make_read_only(tmp_path / "site")
    write_table(wise_sources(10), tmp_path / "in.csv")
    predict(tmp_path / "site", tmp_path, "out.fits", "glowacki2017")
    assert read(tmp_path / "out.fits").to_pandas().z_median.between(0, 5).sum() == 9
