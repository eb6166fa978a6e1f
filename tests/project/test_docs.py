"""The docs' own examples work. They are what a later release must keep working."""

import functools
import re

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "BUILD.md", *sorted((ROOT / "docs").rglob("*.md"))]


def python_in(page):
    if page.parent.name == "guide":  # test_manual.py runs these, together with their commands.
        return ""
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(python_in, PAGES[2:])], ids=lambda page: page.name)
def test_the_python_in_the_docs_runs(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    code = python_in(page)
    assert "assert " in code  # each page checks what it says
    exec(code, {})


@pytest.mark.slow
def test_the_python_in_the_readme_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(python_in(ROOT / "README.md"), {})
    assert 0 <= float(capsys.readouterr().out) <= 1


def test_the_commands_in_the_docs_have_their_flags(cli):
    @functools.cache
    def flags_of(command):
        status, text, _ = cli(command, "--helpfull")
        assert status == 0, command
        listed = re.findall(r"(?m)^  --(?:\[no\])?(\w+)", text)
        return {"help", "helpfull", *listed, *(f"no{name}" for name in listed)}

    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    commands = re.findall(
        r"(?m)^(?:    |\$ |exec |(?=jflt \w* ?--))jflt (?!\[COMMAND)([a-z]*)(.*)", text
    )
    assert len(commands) > 50
    for command, rest in commands:
        assert set(re.findall(r" ?--([a-z_]+)", rest)) <= flags_of(command or "train"), rest


def test_the_figures_in_the_readme_are_those_of_the_pages_that_it_links():
    def figures(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*", text))

    measured = PAGES[0].read_text().split("## What has been measured")[1].split("\n## ")[0]
    paragraphs = measured.strip().split("\n\n")
    assert len(paragraphs) > 3
    for paragraph in paragraphs:
        page = ROOT / re.search(r"\]\((.*?)\)", paragraph)[1]
        opening = page.read_text().split("\n## ")[0]
        assert figures(paragraph) <= figures(opening), page.name


def test_links_between_pages_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(
            r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
