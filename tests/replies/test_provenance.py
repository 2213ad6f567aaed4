from tests.support.files import entry, write_har

VALUE = "k7Qp2xVw"


def indexes(places):
    return [index for place in places for index in place["indexes"]]


def test_many_uses_are_paged(capsift, tmp_path):
    path = write_har(tmp_path, *[entry(headers={"X-Id": VALUE})] * 1500)
    seen, offset = [], 0
    while offset is not None:
        traced = capsift.trace_value(path, VALUE, offset=offset)
        seen, offset = seen + indexes(traced["used_in"]), traced["next_offset"]
    assert seen == list(range(1500))


def test_a_long_path_in_an_origin_is_masked_before_it_is_cut(capsift, tmp_path):
    password = "Tr0ub4dor&3x"
    path = write_har(
        tmp_path,
        entry(f"https://a.test/{'word/' * 38}{password}", reply={"id": VALUE}),
        entry(send={"password": password}),
    )
    assert password[:6] not in str(capsift.trace_value(path, VALUE))


def test_paging_moves_on_however_small_the_reply(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply={"id": VALUE}), entry(send={"id": VALUE}))
    traced = capsift.with_settings(max_reply_chars=1000).trace_value(path, VALUE)
    assert (traced["timeline"], traced["next_offset"]) == ([0], 1)
