"""Rules as callers write them, as Charles' XML, and merged into its config."""

import difflib
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from capsift.proxy.charles import process
from tests.support.files import corpus

REAL_CONFIGS = ["config-persisted-2017", "export-full-v3", "export-full-v4", "export-partial-v4"]
PROLOGUE = "<?xml version='1.0' encoding='UTF-8' ?>\n<?charles serialisation-version='2.0' ?>\n"
RULES = {
    "map_local": [{"from": {"host": "app.test", "port": 443, "path": "/a", "query": None}, "local_path": "a&b.json"}],
    "map_remote": [{"from": "https://app.test/api/*", "to": "http://127.0.0.1:3000", "preserve_host_header": True}],
    "rewrite_sets": [
        {
            "name": "Zürich <test>",
            "locations": [{"protocol": "https", "host": "app.test"}],
            "rules": [
                {"rule_type": 3, "match_header": "A", "match_value": "b", "new_header": "C", "new_value": "d"},
                {"kind": "body", "match_value": "]]>\r\n", "new_value": ""},
            ],
        }
    ],
    "block_list": ["ads.test"],
    "ignore_hosts": ["control.charles"],
}
USERS_CONFIG = f"""{PROLOGUE}<configuration>
  <!-- kept --><registrationConfiguration><key a='1>'>licence&#xd;</key></registrationConfiguration>
  <toolConfiguration>
    <configs>
      <entry><string>Map Local</string><mapLocal /></entry>
      <entry>
        <string>Map Remote</string>
        <map>
          <mappings>
            <mapMapping>
              <sourceLocation><host>app.test</host></sourceLocation>
              <destLocation><host>users.test</host></destLocation>
            </mapMapping>
          </mappings>
        </map>
      </entry>
    </configs>
  </toolConfiguration>
</configuration>"""


@pytest.fixture(autouse=True)
def no_charles_process(monkeypatch):
    """The developer may have the real one open."""
    monkeypatch.setattr(process, "exists", lambda: False)


@pytest.fixture
def config(tmp_path):
    (file := tmp_path / "charles.config").write_bytes(USERS_CONFIG.encode())
    return file


@pytest.fixture
def save(on_charles, charles, config):
    charles.stop()

    def call(rules, caller=on_charles.write_interception_rules, **more):
        return caller(**rules, save_to_charles_config=True, config_path=config, confirm=True, **more)

    call.error = lambda rules: call(rules, lambda **given: on_charles.error("write_interception_rules", **given))
    return call


def rule(**fields):
    return {"rewrite_sets": [{"name": "x", "rules": [{"kind": "path", "new_value": "/"}, fields]}]}


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        ({}, "No rule"),
        ({"map_local": [{"local_path": "a"}]}, "map_local[0].from"),
        ({"map_local": [{"from": "a.test"}]}, "local_path"),
        ({"map_local": [{"from": "a.test", "localpath": "a"}]}, "Did you mean local_path?"),
        ({"map_local": [{"from": {}, "local_path": "a"}]}, "map_local[0].from is empty"),
        ({"map_local": [{"from": "a.test", "local_path": "a", "enabled": "maybe"}]}, "map_local[0].enabled"),
        ({"map_remote": [{"from": {"host": "https://a.test"}, "to": "b.test"}]}, "map_remote[0].from.host"),
        ({"map_remote": [{"from": "a.test", "to": "b.test:99999"}]}, "map_remote[0].to.port"),
        ({"map_remote": [{"from": "a.test", "to": "*.test"}]}, "map_remote[0].to must name one server"),
        ({"block_list": ["a.test", "ftp://b.test"]}, "block_list[1].protocol"),
        ({"rewrite_sets": [{"name": "x"}]}, "rewrite_sets[0].rules"),
        (rule(new_value="x"), "rules[1].kind"),
        (rule(rule_type=12), "rules[1].rule_type"),
        (rule(kind="body", match_value="(", match_value_regex=True, new_value=""), "rules[1].match_value"),
        (rule(kind="body", match_value="a", match_value_regex=True, new_value="$1"), "rules[1].new_value"),
        (rule(kind="body", match_value="a"), "rules[1].new_value"),
        (rule(kind="body", new_value="\0"), "rules[1].new_value"),
        (rule(kind="add-header", new_value="1"), "rules[1].new_header"),
        (rule(kind="add-header", new_header="A", new_value="1\nB: 2"), "rules[1].new_value"),
        (rule(kind="remove-header"), "rules[1].match_header"),
        (rule(kind="status", new_value="broken"), "rules[1].new_value"),
    ],
)
def test_a_malformed_rule_names_its_field(on_charles, tmp_path, rules, named):
    refusal = on_charles.error("write_interception_rules", tmp_path / "rules.xml", **rules)
    assert refusal.startswith("InvalidParameter") and named in refusal
    assert not list(tmp_path.iterdir())


def test_paths_must_lie_in_the_allowed_folders(on_charles, tmp_path, config):
    (inside := tmp_path / "inside").mkdir()
    capsift = on_charles.with_settings(allowed_dirs=(str(inside),))
    for arguments in (
        {"map_local": [{"from": "a.test", "local_path": str(config)}]},
        {"block_list": "a.test", "path": tmp_path / "rules.xml"},
        {"block_list": "a.test", "config_path": config, "save_to_charles_config": True, "confirm": True},
    ):
        assert capsift.error("write_interception_rules", **arguments).startswith("PermissionDenied")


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


@pytest.mark.parametrize("name", REAL_CONFIGS)
def test_a_merge_leaves_the_rest_of_a_real_config_as_it_was(save, config, name):
    before = shutil.copyfile(corpus(f"charles/{name}.xml"), config).read_bytes()
    done = save(RULES)
    after = config.read_bytes()
    assert done["saved"] and Path(done["backup"]).read_bytes() == before
    lines = difflib.SequenceMatcher(None, before.splitlines(), after.splitlines(), autojunk=False)
    lost = {line.strip() for kind, a, b, *_ in lines.get_opcodes() if kind != "equal" for line in lines.a[a:b]}
    assert lost <= {b"<mappings/>", b"<sets/>", b"<locationPatterns/>"}
    old, new = ElementTree.fromstring(before), ElementTree.fromstring(after)
    for tag, added in (("mapLocalMapping", 1), ("mapMapping", 1), ("rewriteSet", 1), ("locationMatch", 3)):
        assert len([*new.iter(tag)]) == len([*old.iter(tag)]) + added
    assert len([*new.iter("blacklist")]) == 1
    assert "backup" not in save(RULES)
    assert config.read_bytes() == after


@pytest.mark.parametrize(("mark", "newline"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_a_merge_fills_in_what_charles_5_leaves_out(save, config, mark, newline):
    config.write_bytes(mark + USERS_CONFIG.encode().replace(b"\n", newline))
    done = save(RULES, enable_tools=True)
    after = config.read_bytes()
    assert after.startswith(mark + USERS_CONFIG.partition("  <toolC")[0].encode().replace(b"\n", newline))
    assert after.count(b"\n") == after.count(newline)
    root = ElementTree.fromstring(after)
    assert [found.text for found in root.iter("toolEnabled")] == ["true"] * 4
    assert root.findtext(".//rewriteSet/name") == "Zürich <test>"
    assert os.name == "nt" or Path(done["backup"]).stat().st_mode & 0o077 == 0


def test_a_new_version_replaces_our_rule_and_never_the_users(save, config):
    for target in ("first.test", "second.test", "users.test", "third.test"):
        done = save({"map_remote": [{"from": "app.test", "to": target}]})
        hosts = [found.findtext("host") for found in ElementTree.parse(config).iter("destLocation")]
        assert hosts[0] == target and hosts.count("users.test") == 1 and len(hosts) <= 2
    assert hosts == ["third.test", "users.test"]
    assert "Map Remote is off" in done["next"][1]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        USERS_CONFIG[:-20].encode(),
        USERS_CONFIG.encode("utf-16"),
        b"<plist/>",
        b"<!DOCTYPE configuration []><configuration/>",
        USERS_CONFIG.replace("<mapLocal />", '<mapLocal reference="../x"/>').encode(),
    ],
    ids=["empty", "cut", "utf-16", "foreign", "doctype", "reference"],
)
def test_a_config_that_cannot_be_understood_is_never_written(save, config, content):
    config.write_bytes(content)
    assert "left as it is" in save.error(RULES)
    assert (config.read_bytes(), list(config.parent.iterdir())) == (content, [config])


def test_the_config_waits_until_charles_has_quit(on_charles, charles, config, tmp_path):
    capsift = on_charles.with_settings(charles_config_path=str(config))
    call = {**RULES, "path": tmp_path / "rules.xml", "save_to_charles_config": True, "enable_tools": True}
    assert capsift.error("write_interception_rules", **call).startswith("ConfirmationRequired")
    waiting = capsift.write_interception_rules(**call, confirm=True)
    assert (waiting["saved"], config.read_bytes()) == (False, USERS_CONFIG.encode())
    assert "Import" in waiting["next"][0] and "quit_proxy" in waiting["next"][1]
    assert "rewrite" in charles.tools_on and call["path"].exists()
    capsift.quit_proxy(confirm=True)
    assert capsift.write_interception_rules(**call, confirm=True)["saved"]
    assert b"control.charles" in config.read_bytes()
