"""The docs, the prompts and the skill name only what exists."""

import re

import pytest

from capsift import settings
from capsift.cli.program import with_all_commands
from capsift.packets.tshark import field_and_filter_validation
from capsift.server.app import INSTRUCTIONS
from capsift.tools import all_tools
from scripts import reference
from tests.support.files import ROOT

GUIDANCE = ROOT / "src" / "capsift" / "server" / "guidance"
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("skills/*/*.md"),
    ROOT / "lab" / "README.md",
    *GUIDANCE.glob("*.md"),
    GUIDANCE / "prompts.toml",
]
TOOL_LIKE = r"(?:%s)_[a-z_]+" % "|".join({name.partition("_")[0] for name in all_tools() if "_" in name})  # noqa: UP031


def text_of(page):
    text = page.read_text(encoding="utf-8")
    # The first column of the migration tables names the other servers' tools.
    return re.sub(r"(?m)^\| `[^|]*\|", "", text) if page.name == "migrating.md" else text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_calls_name_real_tools_arguments_and_choices(page):
    calls = re.findall(
        rf"\b({TOOL_LIKE}|diagnose|investigate)\(((?:\"[^\"]*\"|[^()\"])*)\)", text_of(page) + INSTRUCTIONS
    )
    for name, arguments in calls:
        parameters = all_tools()[name].parameters
        for argument, text in re.findall(r'(\w+)=(?:"([^"]*)"|\[[^\]]*\]|\{[^}]*\})?', arguments):
            assert not text or text in parameters[argument].schema().get("enum", [text])
            assert argument in parameters, (name, argument)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_name_real_flags(page):
    commands = with_all_commands().commands
    for name, rest in re.findall(
        r"(?:^|`|\$ )capsift ([a-z][a-z-]+)([^`\n#]*)", "".join(re.findall(r"`+[^`]+`+", text_of(page))), re.MULTILINE
    ):
        flags = {flag for parameter in commands[name].params for flag in parameter.opts + parameter.secondary_opts}
        assert set(re.findall(r"(?<!\S)--[a-z-]+", rest.partition(" -- ")[0])) <= flags | {"--help"}, (name, rest)


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors_of(target), target.name


def test_the_readme_links_to_every_page():
    readme = text_of(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_filters_and_fields_of_the_references_are_valid(capsift):
    cells = "\n".join(line for line in text_of(GUIDANCE / "display-filters.md").splitlines() if line.startswith("|"))
    field_and_filter_validation.check_filter(
        capsift.settings, " or ".join(f"({example})" for example in re.findall(r"`([^`]+)`", cells))
    )
    named = re.findall(r"`(\w+\.[\w.]+)`", text_of(GUIDANCE / "fields.md"))
    assert len(named) > 50
    field_and_filter_validation.check_fields(capsift.settings, named)


def test_generated_pages_and_the_snapshot_are_current():
    assert [page.name for page, text in reference.pages() if page.read_text(encoding="utf-8") != text] == []
    assert all(
        setting.flag in (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") for setting in settings.described()
    )
