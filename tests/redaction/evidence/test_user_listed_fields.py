"""The user's word: `secrets`, `secret_fields` and the setting `sensitive_fields`."""

import json
import shutil

import pytest

import capsift as library
from tests.support.charles import stand_in
from tests.support.files import entry, write_har


def test_a_named_field_is_secret_in_any_place(tmp_path):
    path = write_har(
        tmp_path,
        entry("https://app.test/?Shade=amber&shades=many", headers={"Shade": "beige", "Cookie": "shade=coral"}),
        entry(send="car%5Bshade%5D=denim&size=large", send_type="application/x-www-form-urlencoded"),
        entry(reply={"shade": {"inner": ["ebony"]}, "größe": "fawn", "other": "plain"}),
        entry(reply="<car><shade>gold</shade></car>", reply_type="text/xml"),
        entry(reply="painted with shade: hazel today", reply_type="text/plain"),
    )
    settings = library.Settings(db_path=":memory:", sensitive_fields=("Größe",))
    with library.open(path, secret_fields=["shade"], settings=settings) as capture:
        assert sorted(capture.source.secrets()) == "amber beige coral denim ebony fawn gold hazel".split()
    with library.open(path, settings=settings) as capture:
        assert capture.source.secrets() == ["fawn"]


def test_a_name_is_found_in_json_escapes_and_in_brackets_of_a_log_line(tmp_path):
    path = write_har(
        tmp_path,
        entry(reply='{"gr\\u00f6\\u00dfe": "fawn"}', reply_type="application/json"),
        entry(reply="saved car[größe]=ivory today", reply_type="text/plain"),
    )
    with library.open(path, secret_fields=["größe"], settings=library.Settings(db_path=":memory:")) as capture:
        assert sorted(capture.source.secrets()) == ["fawn", "ivory"]


def test_a_name_labels_a_value_in_capitalised_xml(tmp_path):
    xml = '<Car><P><Name>Shade</Name><Value>gold</Value></P><P Key="Shade" Value="jade"/><Value>large</Value></Car>'
    path = write_har(tmp_path, entry(reply=xml, reply_type="text/xml"))
    with library.open(path, secret_fields=["shade"], settings=library.Settings(db_path=":memory:")) as capture:
        assert sorted(capture.source.secrets()) == ["gold", "jade"]


def test_the_words_stay_with_the_capture_and_are_never_shown(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply={"note": "ask marigold", "shade": "amber", "size": "large"}))
    opened = capsift.open_capture(path, secrets=["marigold"], secret_fields=["shade"])
    shown = json.dumps([opened, capsift.list_captures(), capsift.get_request(path, 0)])
    assert [word for word in ("marigold", "amber", "large") if word in shown] == ["large"]
    assert "marigold" not in capsift.error("open_capture", tmp_path / "marigold.har", secrets=["marigold"])


def test_a_case_stores_no_value_and_asks_for_it_again(capsift, tmp_path, private_home):
    path = write_har(tmp_path, entry(reply={"note": "ask marigold"}))
    case = capsift.investigate(capsift.open_capture(path, secrets=["marigold"])["name"])["case"]
    capsift.update_case(case, note="it says marigold")
    capsift.reset_store(confirm=True)
    assert not [file for file in private_home.rglob("*") if file.is_file() and b"marigold" in file.read_bytes()]
    assert "Call open_capture with them again" in capsift.error("update_case", case, note="x")


def test_the_live_session_keeps_them(capsift, private_home):
    with stand_in() as charles:
        live = capsift.with_settings(proxy_port=charles.server_port, cache_ttl_ms=0)
        live.open_capture("live", secrets=["marigold"], secret_fields=["shade"])
        charles.add("http://app.test/?who=marigold&shade=amber&size=large")
        shutil.rmtree(private_home / "store" / "cache")
        shown = json.dumps(live.list_requests("live"))
        live.close_capture("live")
    assert not (private_home / "store" / "data" / "declared-secrets.json").exists()
    assert [word for word in ("marigold", "amber", "large") if word in shown] == ["large"]


def test_a_blank_value_is_refused(tmp_path):
    with pytest.raises(library.errors.InvalidParameter, match="not blank"):
        library.open(write_har(tmp_path, entry()), secrets=[" "])
