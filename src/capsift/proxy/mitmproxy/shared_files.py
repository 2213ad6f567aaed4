"""Where the files are that capsift's processes and the embedded proxy share, and how capsift writes one."""

from pathlib import Path
from typing import Any

import msgspec

from capsift import file_replacement, paths
from capsift.settings import Settings


def home(settings: Settings) -> Path:
    """Return the folder for the files that are kept between runs: the rules, and the CA that clients trust."""
    return paths.private_dir(paths.data_dir(settings) / "mitmproxy")


def live_folder(settings: Settings) -> Path:
    """Return the folder through which capsift talks to the proxy of the live session."""
    return home(settings) / "live"


def control_lock_file(settings: Settings) -> Path:
    """Return the file that is locked while the shared proxy is started, changed or stopped."""
    return home(settings) / "control.lock"


def rules_file(settings: Settings) -> Path:
    return home(settings) / "rules.json"


def ca_certificate(settings: Settings) -> Path:
    return home(settings) / "mitmproxy-ca-cert.pem"


def write_json(file: Path, value: Any) -> None:
    with file_replacement.replacing(file) as draft:
        draft.write_bytes(msgspec.json.encode(value))
