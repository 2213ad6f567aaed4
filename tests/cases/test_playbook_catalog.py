import pytest

from tests.cases.playbooks import BUNDLED, write_playbook


def test_the_bundled_playbooks_load(capsift):
    listing = capsift.investigate()
    assert (set(listing["playbooks"]), listing.get("problems")) == (BUNDLED, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [\n  a: b: c", "not YAML at line 2"),
        ("steps: !!python/name:os.getcwd", "not YAML"),
        ("", "must be a mapping"),
        ("steps: []", "between 1 and 100"),
        ("version: 2\nstages: []", "Upgrade capsift"),
    ],
)
def test_a_broken_playbook_is_not_replaced_by_the_bundled_one(capsift, har, text, message):
    write_playbook(text, "login_failure.yaml")
    assert message in capsift.error("investigate", har, "login_failure")
    listing = capsift.investigate()
    assert (set(listing["playbooks"]), len(listing["problems"])) == (BUNDLED - {"login_failure"}, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_playbook_saved_on_windows(capsift, encoding):
    write_playbook(
        "name: hunt\r\ndescription: Überblick\r\nsteps:\r\n  - tool: diagnose\r\n", "A.YML", encoding=encoding
    )
    assert capsift.investigate()["playbooks"]["hunt"] == "Überblick"
