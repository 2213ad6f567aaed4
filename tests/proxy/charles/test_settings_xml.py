"""Rules as Charles' XML."""

from pathlib import Path
from xml.etree import ElementTree

from tests.proxy.sample_rules import PROLOGUE, RULES
from tests.support.files import corpus


def test_the_xml_holds_the_rules_as_text(on_charles, charles, tmp_path):
    done = on_charles.write_interception_rules(file := tmp_path / "rules.xml", **RULES, enable_tools=True)
    assert not done["applied"] and "Import" in done["next"][0]
    assert set(done["enabled_tools"]) == charles.tools_on == {"map-local", "map-remote", "rewrite", "block-list"}
    assert file.read_text("utf-8").startswith(PROLOGUE + "<charles-export>")
    root = ElementTree.parse(file).getroot()
    assert root.findtext(".//dest") == str(Path("a&b.json").resolve())
    assert root.findtext(".//rewriteSet/name") == "Zürich <test>"
    assert [found.text for found in root.iter("matchValue")] == ["b", "]]>\r\n"]
    assert [part.text for part in root.find(".//destLocation")] == ["http", "127.0.0.1", "3000"]
    assert root.findtext("recordingConfiguration/ignoreHosts//host") == "control.charles"
    assert on_charles.error("write_interception_rules", file, block_list="b.test").startswith("FileExists")


def test_every_rewrite_kind_has_charles_number(on_charles):
    kinds = "add-header remove-header modify-header host path url body add-query modify-query remove-query status"
    parts = {
        "match_header": "a",
        "match_value": r"\p{L}",
        "match_value_regex": True,
        "new_header": "b",
        "new_value": "",
    }
    rules = [{"kind": kind, **parts} for kind in kinds.split()]
    root = ElementTree.parse(on_charles.write_interception_rules(rewrite_sets=[{"name": "x", "rules": rules}])["path"])
    assert [int(found.text) for found in root.iter("ruleType")] == [*range(1, 12)]
    assert [found.text for found in root.iter("string")] == ["Rewrite"]


def test_our_xml_has_the_element_order_of_the_real_files(on_charles):
    real = [
        (parent.tag, [child.tag for child in parent])
        for file in corpus("charles").glob("*.xml")
        for parent in ElementTree.parse(file).iter()
    ]
    for parent in ElementTree.parse(on_charles.write_interception_rules(**RULES)["path"]).iter():
        ours = list(dict.fromkeys(child.tag for child in parent))
        orders = [[tag for tag in dict.fromkeys(tags) if tag in ours] for name, tags in real if name == parent.tag]
        assert ours in orders or not ours, parent.tag


def test_a_mock_is_a_local_file_and_a_rewrite_of_its_status_and_headers(on_charles):
    mock = {"from": "https://app.test/pay", "status": 503, "headers": {"Retry-After": "5"}, "body": {"error": "down"}}
    done = on_charles.write_interception_rules(mocks=[mock], passthrough_hosts=["bank.test:443"], enable_tools=True)
    assert (set(done["enabled_tools"]), len(done["notes"])) == ({"map-local", "rewrite"}, 2)
    root = ElementTree.parse(done["path"]).getroot()
    assert Path(root.findtext(".//mapLocalMapping/dest")).read_text("utf-8") == '{"error": "down"}'
    assert root.findtext(".//rewriteSet/hosts//path") == root.findtext(".//sourceLocation/path") == "/pay"
    written = [(rule.findtext("newHeader"), rule.findtext("newValue")) for rule in root.iter("rewriteRule")]
    assert [pair for pair in written if pair[1]] == [
        (None, "503 Service Unavailable"),
        ("Retry-After", "5"),
        ("Content-Type", "application/json"),
    ]
    assert [part.text for part in root.find("proxyConfiguration/sslExcludeLocations//location")] == ["bank.test", "443"]


def test_what_charles_cannot_express_is_refused_by_name(on_charles, tmp_path):
    mocks = [
        {"from": "a.test", "method": "GET", "operation": "Pay", "delay_ms": 1, "abort": True, "times": 1},
        {"capture": "absent.har"},
    ]
    json_rule = {"name": "x", "rules": [{"kind": "json", "json_path": "a", "new_value": 1}]}
    refusal = on_charles.error("write_interception_rules", tmp_path / "a.xml", mocks=mocks, rewrite_sets=[json_rule])
    assert all(name in refusal for name in ("method", "operation", "delay_ms", "abort", "times", "capture", "json"))
    assert not list(tmp_path.iterdir())
