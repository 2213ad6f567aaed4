"""Turns a capture's options into tshark arguments that can neither run code nor reach past the allowed folders."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from capsift import paths
from capsift.cache import IndexFolder
from capsift.errors import InvalidParameter, PermissionDenied, suggestion
from capsift.open_options import Options
from capsift.settings import Settings

from . import capabilities, keylog_cleaning

# LAYER==VALUES,PROTOCOL, where the values may be left out.
_DECODE_AS = re.compile(r"[\w.-]+(==[\w:.,-]+)?,[\w.-]+", re.ASCII)

# Modules that run programs, load scripts or look names up, and those that say nothing about dissection.
_FORBIDDEN_MODULES = frozenset({"snort", "mate", "lua", "extcap", "nameres", "gui", "capture", "console", "transum"})
_KEY_FILE_PREFERENCES = frozenset({"tls.keylog_file", "ssh.keylog_file", "wg.keylog_file", "kerberos.file"})
# Words by which a preference's name suggests a file or a folder. The `dir` in `direction` does not count.
_FILE_PREFERENCE_NAME = re.compile(r"file|path|dir(?!ect)|keys_list|script|debug|_txt")
# Tables that hold keys and port maps. Others name files or libraries, which Wireshark would load.
_ALLOWED_TABLES = frozenset(
    "80211_keys esp_sa ieee802154_keys zigbee_pc_keys ikev1_decryption_table ikev2_decryption_table snmp_users "
    "smb2_seskey_list wg_keys user_dlts custom_http_header_fields mqtt_message_decoding oscore_contexts "
    "btmesh_nw_keys encryption_keys_lorawan rsa_keys".split()
)
_PASSPHRASE_LENGTHS = range(8, 64)
_LONGEST_SSID = 32
# In `tshark -G defaultprefs`, the comment just above a preference gives its type, such as "A string".
_DESCRIBED_PREFERENCE = re.compile(r"^# ([^\r\n]*)\r?\n#?([\w.-]+):", re.MULTILINE)


class TsharkOptions(NamedTuple):
    arguments: tuple[str, ...]
    """The arguments for every run of tshark on the capture."""
    key_files: tuple[Path, ...] = ()
    """The user's files behind the arguments. What is built with them is stale once they change."""
    keylog: Path | None = None
    """The key log as tshark reads it: unpacked, plain ASCII, key lines only."""

    @property
    def keys_span_hosts(self) -> bool:
        """Whether decrypting one pair of hosts may need another pair's packets, as with Wi-Fi or Kerberos.

        This is assumed for every kind of key except a TLS key log.
        """
        tls_keylog_count = 1 if self.keylog else 0
        has_other_key_file = len(self.key_files) > tls_keylog_count
        has_key_in_preference = any(argument.startswith(("uat:", "ntlmssp.")) for argument in self.arguments)
        return has_other_key_file or has_key_in_preference


class _Preference(NamedTuple):
    name: str
    value: str
    """The value as it is passed to tshark."""
    file: Path | None = None
    """The user's file that it names."""


def build_options(settings: Settings, options: Options, cache: IndexFolder) -> TsharkOptions:
    """Return the tshark arguments for a capture's options.

    Raises InvalidParameter for a malformed option, and PermissionDenied for one that is not safe.
    """
    arguments = _decode_as_and_wpa_arguments(options)
    key_files: list[Path] = []
    # tshark takes one TLS key log: `options.keylog`, or else the first that a preference names.
    keylog_name = options.keylog
    for text in options.preferences:
        preference = _parse_preference(settings, text)
        if preference.name == "tls.keylog_file":
            keylog_name = keylog_name or preference.value
            continue
        if preference.file:
            key_files.append(preference.file)
        arguments += ["-o", _for_tshark(preference, cache)]

    keylog = None
    if keylog_name:
        source = paths.readable(settings, keylog_name)
        keylog = keylog_cleaning.clean_copy(source, keylog_cleaning.TLS, cache)
        key_files.append(source)
        arguments += ["-o", f"tls.keylog_file:{keylog}"]
    return TsharkOptions(tuple(arguments), tuple(key_files), keylog)


def _decode_as_and_wpa_arguments(options: Options) -> list[str]:
    arguments = []
    for rule in options.decode_as:
        arguments += ["-d", _decode_as(rule)]
    for key in options.wpa_keys:
        arguments += ["-o", "wlan.enable_decryption:TRUE", "-o", _wpa_key(key)]
    return arguments


def _for_tshark(preference: _Preference, cache: IndexFolder) -> str:
    """Return the preference as NAME:VALUE. A key log that it names is replaced by a clean copy."""
    name, value, file = preference
    if file and name in keylog_cleaning.OTHER_KINDS:
        return f"{name}:{keylog_cleaning.clean_copy(file, keylog_cleaning.OTHER_KINDS[name], cache)}"
    return f"{name}:{value}"


def _decode_as(rule: str) -> str:
    compact = rule.replace(" ", "")
    if not _DECODE_AS.fullmatch(compact):
        raise InvalidParameter(f"{rule[:200]!r} is no decode_as rule. Write it like tcp.port==8443,tls.")
    return compact


def _wpa_key(key: str) -> str:
    """Return the preference that adds the key to Wireshark's table."""
    if re.fullmatch(r"[0-9a-fA-F]{64}", key):
        return f'uat:80211_keys:"wpa-psk","{key}"'
    passphrase = key
    ssid = ""
    if ":" in key:
        passphrase, _, ssid = key.rpartition(":")
    if len(passphrase.encode()) not in _PASSPHRASE_LENGTHS or len(ssid.encode()) > _LONGEST_SSID:
        raise InvalidParameter(
            "A WPA key is PASSPHRASE:SSID, with a passphrase of 8 to 63 characters, or the 64 hex digits of a PSK."
        )
    # Wireshark percent-decodes both halves, so no quote or colon need reach its parser.
    escaped = _escape_every_byte(passphrase, "%")
    if ssid:
        escaped += ":" + _escape_every_byte(ssid, "%")
    return f'uat:80211_keys:"wpa-pwd","{escaped}"'


def _escape_every_byte(text: str, prefix: str) -> str:
    return "".join(f"{prefix}{byte:02x}" for byte in text.encode())


def _parse_preference(settings: Settings, text: str) -> _Preference:
    name, colon, value = text.partition(":")
    if not colon or not text.isprintable():
        raise InvalidParameter("A preference is name:value on one line, such as tcp.check_checksum:TRUE.")
    name = name.strip()
    value = value.strip()
    if name == "uat":
        return _parse_table_row(settings, value)
    if name in _KEY_FILE_PREFERENCES:
        file = paths.readable(settings, value)
        return _Preference(name, str(file), file)
    _check_plain_preference(settings, name)
    return _Preference(name, value)


def _check_plain_preference(settings: Settings, name: str) -> None:
    """Refuse a preference that could name a file or run a program, or that Wireshark lacks."""
    described = _DESCRIBED_PREFERENCE.findall(capabilities.glossary(settings, "defaultprefs"))
    types = {known_name: known_type for known_type, known_name in described}
    value_type = types.get(name, "")  # empty if this Wireshark lacks the preference
    module = name.partition(".")[0]
    if _may_name_a_file(name, value_type) or module in _FORBIDDEN_MODULES:
        raise PermissionDenied(
            f"The preference {name[:80]} could make Wireshark run a program, look names up or open a file of its "
            f"choice. Leave it out; the files that may be named are {', '.join(sorted(_KEY_FILE_PREFERENCES))}."
        )
    if not value_type:
        raise InvalidParameter(f"Wireshark has no preference {name[:80]}.{suggestion(name, types)}")


def _may_name_a_file(preference_name: str, value_type: str) -> bool:
    """Judge a string, or a preference of unknown type, by its name, and any other by its type."""
    if value_type in ("A string", ""):
        return bool(_FILE_PREFERENCE_NAME.search(preference_name))
    return value_type.startswith("A path")


def _parse_table_row(settings: Settings, value: str) -> _Preference:
    """Parse TABLE:ROW, a row for one of Wireshark's user-accessible tables (UATs)."""
    table, _, row = value.partition(":")
    if table not in _ALLOWED_TABLES:
        raise PermissionDenied(f"Of Wireshark's tables, only these may be set: {', '.join(sorted(_ALLOWED_TABLES))}.")
    if table == "rsa_keys":
        return _parse_rsa_key_row(settings, row)
    return _Preference("uat", f"{table}:{row}")


def _parse_rsa_key_row(settings: Settings, row: str) -> _Preference:
    """Parse "FILE","PASSWORD". The file must be one that may be read."""
    cells = next(csv.reader([row]), [])
    file_name, password, *_ = [*cells, "", ""]  # either may be missing
    file = paths.readable(settings, file_name)
    escaped_file = _escape_every_byte(str(file), r"\x")
    escaped_password = _escape_every_byte(password, r"\x")
    return _Preference("uat", f'rsa_keys:"{escaped_file}","{escaped_password}"', file)
