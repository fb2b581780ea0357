"""The ```python and ```bash blocks of the README and the manual, run as a reader would run them.

A page's blocks run in order in one directory, and its Python blocks share their variables.
The tutorials' cells are run by `make docs` instead, which also checks the links within the manual.
"""

import doctest
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import agnz

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```", re.M | re.S)
NEEDS_SURVEYS = re.compile("xdqso")
RUNNER = """
import json, subprocess, sys
names = {"__name__": "__main__"}
for page, line, language, code in json.loads(sys.argv[1]):
    print(f"--- {page}, line {line}", file=sys.stderr, flush=True)
    if language == "bash":
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)
    else:
        exec(compile("\\n" * line + code, page, "exec"), names)
"""


def runnable_blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        (
            str(page),
            text.count("\n", 0, block.start()) + 1,
            block["language"],
            re.sub(f"(?m)^{block['indent']}", "", block["code"]),
        )
        for block in FENCE.finditer(text)
        if block["language"] in ("python", "bash")
    ]


def needs_surveys(page):
    return any(NEEDS_SURVEYS.search(code) for *_, code in runnable_blocks(page))


def run_page(page, folder, shared=None):
    shutil.copytree(ROOT / "examples", folder / "examples")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "MPLBACKEND": "Agg",
    }
    if shared:
        environment["XDQSODATA"] = str(shared / "data/published/xdqso")
    command = [sys.executable, "-c", RUNNER, json.dumps(runnable_blocks(page))]
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )


def name_of(page):
    return str(page.relative_to(ROOT))


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE = [page for page in PAGES if runnable_blocks(page)]


@pytest.mark.parametrize("page", [page for page in RUNNABLE if not needs_surveys(page)], ids=name_of)
def test_page_runs(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", [page for page in RUNNABLE if needs_surveys(page)], ids=name_of)
def test_page_runs_on_survey_data(page, tmp_path, shared):
    done = run_page(page, tmp_path, shared)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
        for path in sorted((ROOT / "src/agnz").rglob("*.py"))
        if ">>> " in path.read_text(encoding="utf-8")
    ],
)
def test_the_references_examples_run(module, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    found = doctest.testmod(importlib.import_module(module), extraglobs={"agnz": agnz, "np": np})
    assert found.attempted and not found.failed


def test_the_readmes_links_lead_to_files():
    page = ROOT / "README.md"
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("last_block", "passes"),
    [
        ("python\nassert x == open('f').read()", True),
        ("python\nassert not x", False),
        ("bash\nfalse | cat\ntrue", False),
    ],
)
def test_blocks_share_state_and_any_failure_fails_the_page(last_block, passes, tmp_path):
    blocks = ["python\nx = 'a'", "sh\nexit 1", "bash\nprintf a > f", last_block]
    page = tmp_path / "page.md"
    page.write_text("".join(f"```{block}\n```\n\n" for block in blocks))
    assert (run_page(page, tmp_path).returncode == 0) == passes
