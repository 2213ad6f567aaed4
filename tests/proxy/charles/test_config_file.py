"""Rules merged into Charles' own config."""

import difflib
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.proxy.sample_rules import PROLOGUE, RULES
from tests.support.files import corpus

REAL_CONFIGS = ["config-persisted-2017", "export-full-v3", "export-full-v4", "export-partial-v4"]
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


def test_paths_must_lie_in_the_allowed_folders(on_charles, tmp_path, config):
    (inside := tmp_path / "inside").mkdir()
    capsift = on_charles.with_settings(allowed_dirs=(str(inside),))
    for arguments in (
        {"map_local": [{"from": "a.test", "local_path": str(config)}]},
        {"block_list": "a.test", "path": tmp_path / "rules.xml"},
        {"block_list": "a.test", "config_path": config, "save_to_charles_config": True, "confirm": True},
    ):
        assert capsift.error("write_interception_rules", **arguments).startswith("PermissionDenied")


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
