import json
import zipfile

from tests.support.sessions import row


def test_chlz_members_are_read_in_numeric_order(capsift, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "session.chlz", "w") as archive:
        for number in (10, 2):
            archive.writestr(
                f"{number}-meta.json", json.dumps(row(f"/{number}", response={"bodyFile": f"{number}-res.json"}))
            )
            archive.writestr(f"{number}-res.json", json.dumps({"n": number}))
    assert [capsift.get_request(path, index)["response"]["body"]["content"] for index in (0, 1)] == [
        {"n": 2},
        {"n": 10},
    ]


def test_an_empty_chlz_is_an_empty_session(capsift, tmp_path):
    zipfile.ZipFile(path := tmp_path / "empty.chlz", "w").close()
    assert capsift.open_capture(path)["requests"] == 0
