"""Which random values in an app's own headers are listed as tokens."""

from tests.support.files import entry, write_har


def test_a_header_whose_name_only_ends_like_id_may_hold_a_token(capsift, tmp_path):
    tokens = ["x-android", "x-is-valid", "x-paid"]
    names = [*tokens, "x-player-id", "x-playerid", "x-uuid"]
    headers = {name: f"Zk8Qw3Lp9Xv2Rt7mB4nC6yH1sJ5d{number}" for number, name in enumerate(names)}
    listed = capsift.token_map(write_har(tmp_path, entry(headers=headers)))["tokens"]
    assert sorted(token["used_as"] for token in listed) == [[f"header:{name}"] for name in tokens]
