"""Records one command through a proxy of its own, apart from the live session."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from capsift import outputs
from capsift.proxy.interface import address_of
from capsift.settings import Settings

from . import mitmdump, schannel

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CA_VARIABLES = (
    "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO AWS_CA_BUNDLE PIP_CERT "
    "DENO_CERT CARGO_HTTP_CAINFO GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"
).split()


class Recording:
    def __init__(self, address: str, ca_certificate: Path) -> None:
        self.environment = {
            **dict.fromkeys(_PROXY_VARIABLES, f"http://{address}"),
            **dict.fromkeys(_CA_VARIABLES, str(ca_certificate)),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), ""),
            "NODE_USE_ENV_PROXY": "1",
        }
        """What sends a program through the proxy and makes it trust the proxy."""
        self.count = 0
        """How many requests were recorded. Set when the recording ends."""


@contextmanager
def recording_to(target: Path, settings: Settings, overwrite: bool) -> Iterator[Recording]:
    """Leaves a mitmproxy flow file at `target`, however the block ends."""
    with tempfile.TemporaryDirectory(prefix="record-", dir=mitmdump.home(settings)) as folder:
        process = mitmdump.Mitmdump(settings, Path(folder))
        running = process.start("127.0.0.1", 0, "")
        recording = Recording(address_of(running.host, running.port), mitmdump.ca_certificate(settings))
        try:
            if sys.platform == "win32":
                recording.environment |= schannel.trusting(mitmdump.ca_certificate(settings), Path(folder), os.environ)
            yield recording
        finally:
            process.stop()
            latest = {file.name.split(".")[1]: file for file in process.spooled()}
            recording.count = len(latest)
            if latest:
                with (
                    outputs.writing(settings, target, overwrite, irreplaceable=True) as draft,
                    draft.open("wb") as flows,
                ):
                    for file in latest.values():
                        with file.open("rb") as flow:
                            shutil.copyfileobj(flow, flows)
