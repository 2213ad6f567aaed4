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
