"""The real mitmdump, and clients that go through a proxy."""

import os
import shutil
import ssl
import time

import httpx2
import pytest

from .files import ROOT


def mitmdump():
    """The one that `scripts/dev.py test` installs, or that TEST_MITMDUMP names."""
    folders = [ROOT / ".tools" / "mitmproxy" / name for name in ("bin", "Scripts")]
    search = os.pathsep.join(map(str, [*folders, os.environ["PATH"]]))
    program = os.environ.get("TEST_MITMDUMP") or shutil.which("mitmdump", path=search)
    if not program:
        pytest.skip("no mitmdump")
    return program


def client_of(status, login="", **options):
    """A client for the proxy that this proxy_status describes. It trusts that proxy's authority alone."""
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if "ca_certificate" in status:
        trust.load_verify_locations(status["ca_certificate"])
    user_info = f"{login}@" if login else ""
    proxy = f"http://{user_info}{status['address']}"
    return httpx2.Client(proxy=proxy, verify=trust, trust_env=False, timeout=60, **options)


def eventually(probe):
    """Call `probe` until its result is true, and return that. Fails after a minute."""
    deadline = time.monotonic() + 60
    while not (result := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
