"""No secret of a real app's recording is shown. The benchmark reads every reply; this reads those that matter most."""

import pytest

from lab.masking.on_apps import Recording, app_names, is_asset
from lab.masking.reading import Reader, write_har

# Most requests hold only the session's cookie. Of those that hold the same secrets, this many are read.
READ_OF_A_KIND = 2


@pytest.mark.parametrize("app", app_names())
def test_no_secret_is_shown(app, tmp_path):
    """The failed login and the session are one capture, without their assets."""
    failed, session = Recording(app, "failed"), Recording(app, "session")
    entries = [entry for entry in failed.entries + session.entries if not is_asset(entry)]
    target = entries.index(session.entries[session.truth["target"]["index"]])
    reader = Reader(write_har(tmp_path / "app.har", entries), tmp_path)

    by_secrets = {}
    for index, entry in enumerate(entries):
        labels = failed.shown_in(entry)
        if labels:
            by_secrets.setdefault((entry["request"]["method"], *sorted(labels)), []).append(index)
    holders = sorted(index for indexes in by_secrets.values() for index in indexes[:READ_OF_A_KIND])
    assert holders

    outputs = {
        "get_request": [reader.request(index) for index in holders],
        "python": reader.script(target, "python"),
        "curl": reader.script(target, "curl"),
        "report": reader.report(holders),
        "export": list(reader.sanitised_export()),
    }
    for where, output in outputs.items():
        assert failed.shown_in(output) == set(), where
