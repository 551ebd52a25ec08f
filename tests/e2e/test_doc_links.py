"""What the manual points to exists."""

import re

from harness import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_relative_link_leads_to_a_file_and_a_heading():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    assert links
    assert [(page, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_test_that_backs_a_security_promise_exists():
    cited = set(re.findall(r"`(test_\w+)`", prose(ROOT / "docs/security.md")))
    sources = "".join(file.read_text() for file in ROOT.glob("tests/e2e/**/test_*.py"))
    assert cited
    assert cited - set(re.findall(r"def (test_\w+)", sources)) == set()
