"""Which threat checks run."""

import base64

from tests.support.files import entry, write_har

PASSWORD = "tr0ub4dor-horse"


def test_an_http_capture_gets_the_checks_that_it_can(capsift, tmp_path):
    basic = {"Authorization": "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()}
    har = write_har(
        tmp_path,
        entry("http://plain.test/", headers=basic),
        entry("https://safe.test/", headers=basic),
        *(entry("https://agent.test/tasks", at=60 * tick) for tick in range(15)),
        *(
            entry("https://app.test/inbox", at=60 * tick, headers={"Referer": "https://app.test/"})
            for tick in range(15)
        ),
    )
    data = capsift.detect_threats(har)
    found = [(finding["kind"], finding["hosts"]) for finding in data["findings"]]
    assert found == [("cleartext_login", ["plain.test"]), ("beacon", ["agent.test"])]
    assert data["checked"] == ["beacon", "cleartext_login"] and len(data["not_checked"]) == 9


def test_an_unknown_check_is_refused(capsift, tmp_path):
    assert capsift.error("detect_threats", write_har(tmp_path), checks=["becon"]).startswith("InvalidParameter")
