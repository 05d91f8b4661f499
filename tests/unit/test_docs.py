import re

import pytest

from clide.settings.model import Settings
from scripts.commands import docs
from tests.paths import PROJECT

COMPOSE = (PROJECT / "compose.yaml").read_text()
PAGES = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]


@pytest.mark.parametrize("page", docs.PAGES)
def test_reference_is_current(page):
    assert (PROJECT / page).read_text() == docs.render_page(page), (
        "Run `python -m scripts.commands.docs`."
    )


def test_every_argument_has_help_text():
    assert [row for row in docs.render_commands() if re.search(r"` \| (\[.*\])? \|$", row)] == []


def test_log_event_choices_match_documented_events():
    table = (PROJECT / "docs/audit.md").read_text().partition("| `event` |")[2].split("\n\n")[0]
    (option,) = (row for row in docs.render_commands() if "--event" in row)
    choices = re.findall(r"\w+", option.partition("<")[2].partition(">")[0])
    assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == set(choices)


def test_documented_defaults_match_settings():
    documented = {name: value for name, value in docs.read_example_values().items() if value}
    # Compose and the image build hold these, and the login has no default.
    compose_defaults = {
        name: documented.pop(name) for name in list(documented) if f"${{{name}:-" in COMPOSE
    }
    assert [
        name for name, value in compose_defaults.items() if f"{name}:-{value}}}" not in COMPOSE
    ] == []
    defaults, settings = Settings.from_values({}), Settings.from_values(documented)
    assert len(documented) > 15
    assert [
        n for n in map(str.lower, documented) if getattr(settings, n) != getattr(defaults, n)
    ] == []


def test_every_relative_link_resolves():
    targets = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_fragment_names_a_heading():
    links = [
        (page.parent / target if target else page, fragment)
        for page in PAGES
        for target, fragment in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
    ]
    assert links
    assert [
        (page, fragment) for page, fragment in links if fragment not in list_anchors(page)
    ] == []
