"""How a browser is started and cleaned up, with a script in its place."""

import json
import os
import sys
from pathlib import Path

import pytest

from capsift.proxy.browser import command_line, discovery, instances, supervisor
from capsift.proxy.interface import Route
from capsift.settings import Settings

STAND_IN = """#!{python}
import json, pathlib, sys, time
profile = pathlib.Path(sys.argv[1].partition("=")[2])
if sys.argv[-1].endswith("/crash"):
    sys.exit("Missing X server")
(profile / "arguments.json").write_text(json.dumps(sys.argv[1:]))
(profile / "Default" / "History").touch()
time.sleep(300)
"""


@pytest.fixture
def with_browser(on_charles, tmp_path, monkeypatch):
    if os.name == "nt":
        pytest.skip("the stand-in is a script")
    program = tmp_path / "browser"
    program.write_text(STAND_IN.format(python=sys.executable))
    program.chmod(0o700)
    monkeypatch.setattr(command_line, "has_screen", lambda: False)
    capsift = on_charles.with_settings(browser_path=str(program))
    yield capsift
    instances.close_browsers(capsift.settings)


def test_it_gets_a_private_profile_which_goes_with_the_proxy(with_browser, charles):
    profile = Path(with_browser.set_recording(browser=True)["browser"]["profile"])
    arguments = json.loads((profile / "arguments.json").read_bytes())
    assert f"--proxy-server=http://127.0.0.1:{charles.server_port}" in arguments
    assert ("--headless" in arguments, arguments[-1]) == (True, "about:blank")
    assert profile.stat().st_mode & 0o077 == 0
    with_browser.quit_proxy(confirm=True)
    assert not profile.exists()
    assert not supervisor.processes_with(f"--user-data-dir={profile}")


def test_the_oldest_headless_browser_makes_room_even_if_its_supervisor_was_killed(with_browser, monkeypatch):
    monkeypatch.setattr(instances, "_MAX_HEADLESS", 1)
    first, second = (Path(with_browser.set_recording(browser="true")["browser"]["profile"]) for _ in range(2))
    assert (first.exists(), second.exists()) == (False, True)
    (its_supervisor,) = supervisor.processes_with(f"supervisor.py {second.parent}")
    its_supervisor.kill()
    with_browser.set_recording(browser=True)
    assert not second.exists()
    assert not supervisor.processes_with(f"--user-data-dir={second}")


def test_a_browser_that_is_missing_or_fails_says_why(with_browser, plain, tmp_path):
    assert "Missing X server" in with_browser.error("set_recording", browser=f"{plain.url}/crash")
    assert not list(Path(with_browser.settings.db_path).rglob("profile"))
    absent = with_browser.with_settings(browser_path=str(tmp_path / "absent"))
    assert absent.error("set_recording", browser=True).startswith("DependencyMissing")


@pytest.mark.parametrize(
    "url", ["--incognito", " http://localhost/", "file:///tmp", "about:version", "http://", "a.test"]
)
def test_only_a_web_address_is_opened(with_browser, url):
    assert "starts with http" in with_browser.error("set_recording", browser=url)


@pytest.mark.parametrize(("root", "screen"), [(True, False), (False, True)])
def test_protections_are_lifted_only_where_it_must_be(authority, tmp_path, monkeypatch, root, screen):
    monkeypatch.setattr(command_line, "is_root", lambda: root)
    monkeypatch.setattr(command_line, "has_screen", lambda: screen)
    words = command_line.arguments(Route("http://me:plum@127.0.0.1:1", authority.file), tmp_path, "", devtools=False)
    assert ("--no-sandbox" in words, "--headless" in words) == (root, not screen)
    assert f"--ignore-certificate-errors-spki-list={command_line.key_fingerprint(authority.file)}" in words
    assert "--ignore-certificate-errors" not in words
    assert not any("plum" in word or "debugging" in word for word in words)


@pytest.mark.skipif(os.name == "nt", reason="marks files as executable")
@pytest.mark.parametrize(
    ("system", "place"),
    [
        ("darwin", "Applications/Brave Browser.app/Contents/MacOS/Brave Browser"),
        ("win32", "AppData/Local/Microsoft/Edge/Application/msedge.exe"),
    ],
)
def test_the_usual_places_of_other_systems(private_home, monkeypatch, system, place):
    monkeypatch.delenv("LOCALAPPDATA", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        assert private_home / place in list(discovery._usual_places())
    (private_home / place).parent.mkdir(parents=True)
    (private_home / place).touch(0o700)
    named = str(private_home / place).partition("/Contents")[0]
    assert discovery.find(Settings(browser_path=named)) == private_home / place
    monkeypatch.chdir((private_home / place).parent)
    assert discovery.find(Settings(browser_path=f"./{Path(place).name}")).samefile(private_home / place)
