import gc
import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from capsift.errors import DependencyMissing
from capsift.packets.tshark import programs
from capsift.settings import Settings
from capsift.workers import pool, worker
from tests.support.client import HOME_VARIABLES, Capsift

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

NO_TSHARK = "needs Wireshark's tshark, which is not installed"
HAS_TSHARK = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--require-tshark", action="store_true", help="stop where tshark is missing, instead of skipping")


def pytest_configure(config):
    config.addinivalue_line("markers", "tshark: runs Wireshark's programs; CI runs it with two versions of them")
    config.addinivalue_line("markers", "one_wireshark: CI runs it with the system's Wireshark only")
    config.stash[HAS_TSHARK] = put_wireshark_on_path()
    if config.getoption("--require-tshark") and not config.stash[HAS_TSHARK]:
        raise pytest.UsageError("tshark was not found, and --require-tshark forbids skipping the tests that need it.")


def put_wireshark_on_path():
    """Return whether it is installed. Some tests start its programs by name, and its installers leave PATH alone."""
    try:
        tshark = programs.locate(Settings(), "tshark")
    except DependencyMissing:
        return False
    if not shutil.which("tshark"):
        os.environ["PATH"] += os.pathsep + str(tshark.parent)
    return True


def pytest_collection_modifyitems(config, items):
    if config.stash[HAS_TSHARK]:
        return
    for item in items:
        if item.get_closest_marker("tshark"):
            item.add_marker(pytest.mark.skip(reason=NO_TSHARK))


def pytest_collection_finish():
    """What was imported stays for the whole run, so spare the garbage collector from walking it again and again."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test without the marker is skipped too, if it failed because capsift said that tshark is missing."""
    report = yield
    if item.config.stash[HAS_TSHARK] or not (report.failed and call.excinfo):
        return report
    if "Packet captures need Wireshark" in str(call.excinfo.value):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] or 0, f"Skipped: {NO_TSHARK}")
    return report


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the user's settings or store, or another test's."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("CAPSIFT_", "CHARLES_", "WIRESHARK_MCP_", "XDG_"))]:
        monkeypatch.delenv(name)
    for name in HOME_VARIABLES:
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("CAPSIFT_DB_PATH", str(home / "store"))
    return home


@pytest.fixture
def capsift(private_home):
    return Capsift(db_path=str(private_home / "store"))


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A store that outlives the test, for captures that are slow to index and are only read."""
    return Capsift(db_path=str(tmp_path_factory.mktemp("store")), store_max_captures=1000)


@pytest.fixture
def workers(monkeypatch):
    """Allow one worker, whatever the machine. Returns a list that gains each worker process that is started."""
    started = []

    class NotedPopen(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            if worker.__name__ in command:
                started.append(self)

    monkeypatch.setattr(subprocess, "Popen", NotedPopen)
    monkeypatch.setattr(pool, "usable_cores", lambda: 2)
    return started


@pytest.fixture
def only_workers_read(workers, monkeypatch):
    """Keep this process from claiming parts, so that a small job is not done before its worker has started."""
    monkeypatch.setattr(worker.Job, "claim_parts", lambda _: iter(()))


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test ids. All workers must collect the same ids, and gzip writes the time into its output."""
    return argname if isinstance(val, bytes) else None
