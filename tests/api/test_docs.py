"""The manual's commands and code run, page by page and in order, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import gibbsflow as gf
from gibbsflow._cli import main
from reference_pages import pages

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
WALKS = TICKETS, PAPER, SHARDS = [
    DOCS / f"{name}.md" for name in ("tickets-to-a-meeting", "csv-to-a-paper", "shards-to-a-corpus")
]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    found = BLOCK.findall(page.read_text())
    return [(kind, code) for skipped, kind, code in found if kind in ("bash", "python") and not skipped]


@pytest.fixture
def run_bash():
    """Runs a block, and gives its exit status. What it leaves in the background ends with the test."""
    shells = []

    def run(code):
        lines = code.replace("\\\n", " ").splitlines()
        if all(line.startswith("gibbsflow ") and not set(line) & set("<>|*$") for line in lines):
            # Plain commands run in this process, which saves starting Python for each.
            return max(main(shlex.split(line, comments=True)[1:]) for line in lines)
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        shell = subprocess.Popen(["bash", "-e", "-c", code], env=env, start_new_session=True)
        if re.search("&$", code, re.MULTILINE):
            shells.append(shell)
        return shell.wait()

    yield run
    for shell in shells:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture
def follow(run_bash, tmp_path, monkeypatch, caplog):
    """Runs a page's blocks in an empty folder, and gives the names that its Python left."""
    caplog.set_level("INFO", "gibbsflow")  # It is put back afterwards, whatever an example sets.
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {}
        for kind, code in blocks(page):
            if kind == "bash":
                assert run_bash(code) == 0, code
            else:
                Path("example.py").write_text(code)
                names = runpy.run_path("example.py", names)
        return names

    return run


@pytest.fixture
def few_speeches(monkeypatch):
    speeches = gf.demo_speeches()[::12]
    monkeypatch.setattr(gf, "demo_speeches", speeches.copy)
    return speeches


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page not in WALKS], ids=lambda page: page.name
)
def test_the_examples_run(page, follow, few_speeches):
    few_speeches.to_csv("speeches.csv", index=False)
    follow(page)


def test_the_walk_from_tickets_to_a_meeting(follow):
    follow(TICKETS)
    topics = pd.read_csv("tables/topics.csv")
    assert topics["name"][topics["trend"] == "growing"].tolist() == ["Login"]
    assert not topics["words"].str.contains("regards").any()
    about_login = pd.read_csv("tickets.csv")["message"].str.contains("password|login|reset|locked|code|link")
    assert len(pd.read_excel("login.xlsx", engine="calamine")) == about_login.sum()


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_walk_from_a_csv_to_a_paper(whole, follow, request):
    if not whole:
        request.getfixturevalue("few_speeches")
    names = follow(PAPER)
    assert len(names["table"]) == 15
    assert all(Path(name).stat().st_size for name in ("party.tex", "party.pdf", "taxes.pdf"))
    if whole:
        naive = gf.effects(names["model"], names["formula"], cluster="none").to_pandas()
        found = (naive["q_value"][naive["term"] == "party[T.Republican]"] < 0.05).sum()
        assert found >= (names["table"]["q_value"] < 0.05).sum() + 4


def test_the_walk_from_shards_to_a_corpus(follow):
    follow(SHARDS)
    assert len(pd.read_parquet("labels")) == len(gf.demo_speeches())
    tokens = pd.read_parquet("subset").groupby("top_topic")["tokens"].sum()
    assert tokens.index.tolist() == list(range(7)) and tokens.between(500, 900).all()
    assert not Path(".gibbsflow-labels").exists()


def test_the_reference_is_current():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "Run: python tests/support/signatures.py"


def test_the_index_lists_every_page():
    index = (DOCS / "README.md").read_text()
    others = (page.relative_to(DOCS) for page in DOCS.rglob("*.md") if page.name != "README.md")
    assert [page for page in others if f"]({page})" not in index] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
