"""Runs the Python examples of the README and the manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pirlink

REPOSITORY = Path(__file__).parents[1]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def extract_blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def parametrize_pages(language):
    pages = [page for page in PAGES if extract_blocks(page, language)]
    ids = [page.relative_to(REPOSITORY).as_posix() for page in pages]
    return pytest.mark.parametrize("page", pages, ids=ids)


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory):
    """A directory with the files that the examples may read."""
    directory = tmp_path_factory.mktemp("examples")
    pirlink.run(pirlink.Settings(windows=12, channel="none"), directory / "run.db")
    for name in ("recording.csv", "recording.edf"):
        pirlink.export(directory / "run.db", directory / name, "signals")
    return directory


@parametrize_pages("python")
def test_examples_run(page, example_inputs, tmp_path):
    shutil.copytree(example_inputs, tmp_path, dirs_exist_ok=True)
    source = "\n".join(extract_blocks(page, "python"))
    result = subprocess.run(
        [sys.executable, "-c", source], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@parametrize_pages("py")
def test_hardware_examples_compile(page):
    for block in extract_blocks(page, "py"):
        assert compile(block, str(page), "exec")


def test_api_page_lists_every_public_name():
    page = (REPOSITORY / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^::: pirlink\.(\w+)$", page, re.MULTILINE))
    assert {name for name in pirlink.__all__ if not name.endswith("Error")} <= documented
