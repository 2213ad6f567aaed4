"""Turns a capture's options into tshark arguments that can neither run code nor reach past the allowed folders."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from capsift import paths
from capsift.cache import IndexFolder
from capsift.errors import InvalidParameter, PermissionDenied, suggestion
from capsift.model import Options
from capsift.settings import Settings

from . import fields, keylogs

_DECODE_AS = re.compile(r"[\w.-]+(==[\w:.,-]+)?,[\w.-]+", re.ASCII)

# Modules that run programs, load scripts or look names up, and those that say nothing about dissection.
_CLOSED_MODULES = frozenset({"snort", "mate", "lua", "extcap", "nameres", "gui", "capture", "console", "transum"})
_KEY_FILES = frozenset({"tls.keylog_file", "ssh.keylog_file", "wg.keylog_file", "kerberos.file"})
_NAMES_A_FILE = re.compile(r"file|path|dir(?!ect)|keys_list|script|debug|_txt")
# Tables that hold keys and port maps. Others name files or libraries, which Wireshark would load.
_TABLES = frozenset(
    "80211_keys esp_sa ieee802154_keys zigbee_pc_keys ikev1_decryption_table ikev2_decryption_table snmp_users "
    "smb2_seskey_list wg_keys user_dlts custom_http_header_fields mqtt_message_decoding oscore_contexts "
    "btmesh_nw_keys encryption_keys_lorawan rsa_keys".split()
)
_DESCRIBED_PREFERENCE = re.compile(r"^# ([^\r\n]*)\r?\n#?([\w.-]+):", re.MULTILINE)


class TsharkOptions(NamedTuple):
    arguments: tuple[str, ...]
    """For every run of tshark on the capture."""
    key_files: tuple[Path, ...] = ()
    """The user's files behind the arguments. What is built with them is stale once they change."""
    keylog: Path | None = None
    """The key log as tshark reads it: unpacked, plain ASCII, key lines only."""

    @property
    def keys_span_hosts(self) -> bool:
        """With keys other than a key log's, what one pair of hosts exchanged may open the packets of another."""
        return len(self.key_files) > bool(self.keylog) or any(
            argument.startswith(("uat:", "ntlmssp.")) for argument in self.arguments
        )


def dissection(settings: Settings, options: Options, folder: IndexFolder) -> TsharkOptions:
    arguments: list[str] = []
    files: list[Path] = []
    keylog_name = options.keylog
    for rule in options.decode_as:
        arguments += ["-d", _decode_as(rule)]
    for key in options.wpa_keys:
        arguments += ["-o", "wlan.enable_decryption:TRUE", "-o", _wpa_key(key)]
    for given in options.preferences:
        preference, file = _preference(settings, given)
        name = preference.partition(":")[0]
        if name == "tls.keylog_file":
            keylog_name = keylog_name or str(file)
        elif file and name in keylogs.OTHER_KINDS:
            arguments += ["-o", f"{name}:{keylogs.clean_copy(file, keylogs.OTHER_KINDS[name], folder)}"]
            files.append(file)
        else:
            arguments += ["-o", preference]
            files += [file] if file else []
    if not keylog_name:
        return TsharkOptions(tuple(arguments), tuple(files))
    source = paths.readable(settings, keylog_name)
    keylog = keylogs.clean_copy(source, keylogs.TLS, folder)
    return TsharkOptions((*arguments, "-o", f"tls.keylog_file:{keylog}"), (*files, source), keylog)


def _decode_as(rule: str) -> str:
    compact = rule.replace(" ", "")
    if not _DECODE_AS.fullmatch(compact):
        raise InvalidParameter(f"{rule[:200]!r} is no decode_as rule. Write it like tcp.port==8443,tls.")
    return compact


def _wpa_key(key: str) -> str:
    if re.fullmatch(r"[0-9a-fA-F]{64}", key):
        return f'uat:80211_keys:"wpa-psk","{key}"'
    passphrase, _, ssid = key.rpartition(":") if ":" in key else (key, "", "")
    if not 8 <= len(passphrase.encode()) <= 63 or len(ssid.encode()) > 32:
        raise InvalidParameter(
            "A WPA key is PASSPHRASE:SSID, with a passphrase of 8 to 63 characters, or the 64 hex digits of a PSK."
        )
    # Wireshark percent-decodes both halves, so no quote or colon need reach its parser.
    halves = ("".join(f"%{byte:02x}" for byte in half.encode()) for half in (passphrase, ssid) if half)
    return f'uat:80211_keys:"wpa-pwd","{":".join(halves)}"'


def _preference(settings: Settings, given: str) -> tuple[str, Path | None]:
    """The preference as tshark gets it, and the file that it names."""
    name, colon, value = (part.strip() for part in given.partition(":"))
    if not colon or not given.isprintable():
        raise InvalidParameter("A preference is name:value on one line, such as tcp.check_checksum:TRUE.")
    if name == "uat":
        return _table_row(settings, value)
    if name in _KEY_FILES:
        file = paths.readable(settings, value)
        return f"{name}:{file}", file
    kinds = {known: kind for kind, known in _DESCRIBED_PREFERENCE.findall(fields.report(settings, "defaultprefs"))}
    kind = kinds.get(name, "")
    may_be_path = kind.startswith("A path") or (kind in ("A string", "") and _NAMES_A_FILE.search(name))
    if may_be_path or name.partition(".")[0] in _CLOSED_MODULES:
        raise PermissionDenied(
            f"The preference {name[:80]} could make Wireshark run a program, look names up or open a file of its "
            f"choice. Leave it out; the files that may be named are {', '.join(sorted(_KEY_FILES))}."
        )
    if not kind:
        raise InvalidParameter(f"Wireshark has no preference {name[:80]}.{suggestion(name, kinds)}")
    return f"{name}:{value}", None


def _table_row(settings: Settings, value: str) -> tuple[str, Path | None]:
    table, _, row = value.partition(":")
    if table not in _TABLES:
        raise PermissionDenied(f"Of Wireshark's tables, only these may be set: {', '.join(sorted(_TABLES))}.")
    if table != "rsa_keys":
        return f"uat:{table}:{row}", None
    name, password, *_ = [*next(csv.reader([row]), []), "", ""]
    file = paths.readable(settings, name)
    cells = ("".join(f"\\x{byte:02x}" for byte in cell.encode()) for cell in (str(file), password))
    return 'uat:rsa_keys:"{}","{}"'.format(*cells), file
