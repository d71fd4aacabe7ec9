"""Every example in the manual runs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}
# `make demo` runs the quick start, which takes several seconds.
SCRIPTS = sorted(path for path in ROOT.glob("docs/examples/*.py") if path.stem != "quickstart")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_from_top_to_bottom(page):
    exec(compile("\n".join(PAGES[page]), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_a_script_runs_and_reports(script, capsys):
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out
