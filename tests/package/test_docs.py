import re

import pytest

from tests.support import ROOT, yolotrt

PAGES = [ROOT / "README.md", ROOT / "samples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def block(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.M | re.S)
    return next(text for kind, text in blocks if kind == language)


def test_the_readmes_first_command_prints_what_it_shows(tiny_weights):
    arguments = re.search(r"-m yolotrt ([^#]*)", block("README.md", "sh"))[1].split()
    assert yolotrt(*arguments, "--runtime=cpu", cwd=ROOT).stdout == block("README.md", "")


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_the_first_python_example_finds_the_dog(page, tiny_weights, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(block(page, "python"), {})
    assert "dog" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
