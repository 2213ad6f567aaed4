"""Where the files are that capsift's processes and the embedded proxy share, and how capsift writes one.

capsift and the addon talk through the files of one private folder, so there is no control port:

control.json       capsift writes whether to record, and how to throttle
running.json       the addon writes it once it listens, and stops when it is removed
spool/             the addon writes a flow file for each state of an exchange, and capsift reads and deletes it
own-servers.json   capsift writes the servers whose certificates are not verified
hits.json          the addon writes how many requests each rule has acted on
users/             each process that uses the proxy holds a file, and the addon stops when none is held
"""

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
