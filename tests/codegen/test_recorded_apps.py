"""The plans for recordings of real apps. The apps benchmark has run these very chains against the apps."""

import json

import pytest

from tests.support.files import corpus

CHAINS = {
    "digest": [1],
    "dokuwiki": [0, 14, 15, 29, 90],
    "fab": [0, 20, 21, 41, 62, 83],
    "gitea": [0, 9, 10, 24, 38],
    "gitea-comment": [0, 9, 10, 22, 37, 38, 39, 55],
    "gradio": [40, 85],
    "jupyter": [0, 1, 7, 8, 75, 77],
    "mediawiki": [0, 9, 10, 23, 35],
    "nodered": [24, 87, 90],
    "oidc": [1, 2, 4, 5, 6, 8, 9, 10, 11, 12],
    "phpmyadmin": [0, 41, 42, 119, 197],
    "s3": [0],
}
MOST_REQUIRED_INPUTS = 2


def script_for(capsift, app):
    folder = corpus(f"../apps/recorded/{app}")
    truth = json.loads((folder / "truth.json").read_bytes())
    return capsift.generate_script(folder / "session.har.gz", truth["target"]["index"]), truth


@pytest.mark.parametrize("app", CHAINS)
def test_the_plan_has_its_steps_passes_its_rehearsal_and_asks_only_for_the_login(capsift, tmp_path, app):
    made, _ = script_for(capsift, app)
    assert made["requests"] == CHAINS[app]
    assert [caveat for caveat in made["caveats"] if "comes out otherwise" in caveat or "not derive" in caveat] == []
    required = [name for name, need in made["environment"].items() if need.startswith("required")]
    assert len(required) <= MOST_REQUIRED_INPUTS


def test_a_login_and_a_form_post_make_a_short_script(capsift):
    made, truth = script_for(capsift, "gitea")
    lines = made["script"].splitlines()
    assert len(lines) < 80
    assert max(map(len, lines)) <= 120
    assert truth["user_inputs"]["password"] not in made["script"]
