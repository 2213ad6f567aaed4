import json

from tests.support.files import entry, write_har


def test_a_token_in_a_host_name_is_masked_in_the_host_table(capsift, tmp_path):
    token = "plum7tart9crumble"
    path = write_har(tmp_path, entry(reply={"access_token": token}), entry(f"https://{token}.app.test/"))
    opened = capsift.open_capture(path)
    assert token not in json.dumps(opened)
    assert [host.endswith(">.app.test") for host in sorted(opened["hosts"])] == [True, False]


def test_a_password_that_is_one_of_our_words_garbles_nothing(capsift, tmp_path):
    path = write_har(tmp_path, entry(send={"password": "api_candidate"}), entry(send={"password": "diagnose"}))
    opened = capsift.open_capture(path)
    assert (opened["classes"], opened["next"][0]) == ({"api_candidate": 2}, "diagnose")
    assert "REDACTED" not in json.dumps(capsift.list_requests(path))
