"""Runs every ```python and ```sql block of the manual: a page's blocks in order, in a folder of their own."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import polars as pl
import pytest

import polars_gbm as gbm

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*/*.md")])
SHELL = Path(os.environ.get("CARGO_TARGET_DIR", Path.home() / ".cache/gbm-target")) / "debug/gbm"


def script(page, language):
    """The page with all but one language's blocks blanked, so that an error's line number is the page's."""
    kept, inside = [], False
    for line in page.read_text().splitlines():
        fence = line.startswith("```")
        kept.append(line if inside and not fence else "")
        if fence:
            inside = line == f"```{language}"
    return "\n".join(kept)


def pages_with(language):
    return [pytest.param(page, id=str(page.relative_to(ROOT))) for page in PAGES if script(page, language).strip()]


@pytest.fixture
def run(tmp_path, data_folder):
    (tmp_path / "data").mkdir()
    for table in data_folder.glob("*.parquet"):
        (tmp_path / "data" / table.name).symlink_to(table)
    (tmp_path / "sql").symlink_to(ROOT / "sql")
    packages = os.pathsep.join(str(ROOT / folder) for folder in ("python", "python/datafusion-gbm"))

    def run_script(text, *command):
        (tmp_path / "page").write_text(text)
        environment = os.environ | {"PYTHONPATH": packages, "MPLBACKEND": "agg"}
        return subprocess.run([*command, "page"], cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run_script


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples_run(page, run):
    result = run(script(page, "python"), sys.executable, "-W", "error::DeprecationWarning:__main__")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", pages_with("sql"))
def test_sql_examples_run(page, run):
    result = run(script(page, "sql"), SHELL, "-f")
    assert result.returncode == 0, result.stderr


def test_the_demo_prints_held_out_quality(run):
    result = run((ROOT / "examples/flights.py").read_text(), sys.executable)
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"auc\W+(0\.\d+)", result.stdout)[1]) > 0.6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_web_service_runs_under_gunicorn(tmp_path, data_folder):
    customers = pl.read_parquet(data_folder / "churn.parquet")
    model = gbm.fit(customers, "churn", ["tenure", "contract"], n_trees=9)
    model.save(tmp_path / "churn_model.parquet")
    source = re.search(r"# service\.py\n.*?(?=```)", (ROOT / "docs/guides/deploy.md").read_text(), re.DOTALL)[0]
    (tmp_path / "service.py").write_text(source)
    listener = socket.create_server(("127.0.0.1", 0))

    def post(body):
        with closing(HTTPConnection(*listener.getsockname(), timeout=60)) as connection:
            connection.request("POST", "/", body)
            response = connection.getresponse()
            return response.status, json.load(response)

    command = [sys.executable, "-m", "gunicorn", "--preload", "--workers", "2", "--bind", f"fd://{listener.fileno()}"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "HOME": str(tmp_path)}
    with (
        listener,
        subprocess.Popen([*command, "service"], cwd=tmp_path, env=environment, pass_fds=[listener.fileno()]) as server,
    ):
        try:
            rows = customers[:20]
            expected = [(200, {"risk": risk}) for risk in rows.select(gbm.predict(model)).to_series()]
            assert [post(json.dumps(row)) for row in rows.to_dicts()] == expected
            for body, named in [
                ('{"tenure": 1}', "'contract'"),
                ('{"tenure": 1, "contract": "x"}', "'x'"),
                ("{", "line 1"),
            ]:
                status, answer = post(body)
                assert (status, named in answer["error"]) == (400, True)
        finally:
            server.terminate()
