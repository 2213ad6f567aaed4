"""Which random values in an app's own headers are listed as tokens."""

from tests.support.files import entry, write_har


def test_a_header_whose_name_only_ends_like_id_may_hold_a_token(capsift, tmp_path):
    tokens = ["x-android", "x-is-valid", "x-paid"]
    names = [*tokens, "x-player-id", "x-playerid", "x-uuid"]
    headers = {name: f"Zk8Qw3Lp9Xv2Rt7mB4nC6yH1sJ5d{number}" for number, name in enumerate(names)}
    listed = capsift.token_map(write_har(tmp_path, entry(headers=headers)))["tokens"]
    assert sorted(token["used_as"] for token in listed) == [[f"header:{name}"] for name in tokens]


def test_a_secret_that_is_too_short_to_trace_is_counted(capsift, tmp_path):
    login = entry("https://a.test/login", send={"user": "ann", "password": "k9z"})
    reply = capsift.token_map(write_har(tmp_path, login))
    assert reply["tokens"] == []
    assert reply["coverage"] == ["1 secret is not listed, since a value of fewer than 4 characters cannot be traced."]
