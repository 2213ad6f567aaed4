"""Setting mitmproxy up, with the download left out."""

import sys

import pytest

from capsift.errors import DependencyMissing, ExecutionError
from capsift.proxy.mitmproxy import mitmdump, private_install, python_discovery
from capsift.proxy.mitmproxy.python_discovery import Python
from capsift.settings import Settings


@pytest.fixture
def machine(monkeypatch):
    """Its Pythons by command, and the commands that were run. PATH is empty, and the last step makes a mitmdump."""

    class Machine:
        def __init__(self):
            self.pythons = {}
            self.commands = []
            self.is_offline = False

        def probe(self, command):
            version = self.pythons.get(command[0])
            return version and Python(command, version)

        def run(self, step, command):
            self.commands.append(command)
            program = private_install._program("mitmdump")
            program.parent.mkdir(parents=True, exist_ok=True)
            program.touch(0o700)
            if self.is_offline and "pip" in command:
                raise ExecutionError("Installing mitmproxy failed")
            return "Mitmproxy: 11.0.2\nPython: 3.11"

    made = Machine()
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(mitmdump, "_USUAL_FOLDERS", ())
    monkeypatch.setattr(python_discovery, "_probe", made.probe)
    monkeypatch.setattr(private_install, "_run", made.run)
    return made


def install(python=""):
    return private_install.install(python, say=print)


def test_the_error_names_the_command_after_which_mitmdump_is_found(machine):
    with pytest.raises(DependencyMissing, match="-m capsift setup-proxy`"):
        mitmdump.find(Settings())
    machine.pythons = {sys.executable: (3, 11), "python3.12": (3, 12)}
    installed = install()
    assert (machine.commands[0][:3], installed.note) == (["python3.12", "-m", "venv"], "")
    assert mitmdump.find(Settings()) == str(installed.program)


def test_an_old_python_or_none_says_what_to_do(machine):
    machine.pythons = {"python3": (3, 9)}
    for named in ("", "python3"):
        with pytest.raises(DependencyMissing, match=r"Install Python 3\.12"):
            install(named)
    machine.pythons[sys.executable] = (3, 11)
    assert "3.11 is too old for current mitmproxy" in install().note


def test_uv_provides_a_current_python(machine, monkeypatch):
    machine.pythons = {sys.executable: (3, 11)}
    monkeypatch.setattr(private_install.shutil, "which", lambda name: name)
    assert install().note == ""
    assert [command[:2] for command in machine.commands[:2]] == [["uv", "venv"], ["uv", "pip"]]


def test_a_failed_download_leaves_what_was_there(machine):
    machine.pythons = {sys.executable: (3, 13)}
    for expected in (None, private_install._program("mitmdump")):
        machine.is_offline = True
        with pytest.raises(ExecutionError):
            install()
        assert private_install.installed_program() == expected
        machine.is_offline = False
        install()


def test_a_program_in_the_current_folder_is_not_sought_on_path(machine, monkeypatch):
    machine.pythons = {"./python": (3, 13)}
    program = install("./python").program
    monkeypatch.chdir(program.parent)
    assert program.samefile(mitmdump.find(Settings(mitmdump_path=f"./{program.name}")))
