"""Every setting, defined once. A flag overrides the environment, which overrides config.json."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import platformdirs

from capsift.errors import ConfigurationError, suggestion

MB = 1 << 20
IN_MEMORY = ":memory:"
_ONLY_FOR_CHARLES = (
    "charles_bin convert_timeout_ms include_control_traffic control_host web_user web_pass cache_ttl_ms "
    "export_timeout_ms charles_config_path self_recording_max_mb"
).split()


def about(text: str, *aliases: str) -> msgspec.Meta:
    """Describe a setting. `aliases` are the environment variables that other servers use for it."""
    return msgspec.Meta(description=text, extra={"aliases": aliases})


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    allowed_dirs: Annotated[
        tuple[str, ...], about("Read and write only inside these folders", "WIRESHARK_MCP_ALLOWED_DIRS")
    ] = ()
    toolsets: Annotated[tuple[str, ...], about("Offer only these toolsets")] = ()
    read_only: Annotated[bool, about("Leave out whatever sends, writes or deletes")] = False
    no_reveal: Annotated[bool, about("Refuse reveal=true")] = False
    log_level: Annotated[Literal["debug", "info", "warning", "error"], about("What to log, on stderr")] = "warning"
    max_reply_chars: Annotated[
        int, about("Size of a reply that names no limit; at most 32000", "WIRESHARK_MCP_MAX_RESULT_CHARS")
    ] = 8000
    body_max_bytes: Annotated[int, about("How much of a body get_request shows at once", "CHARLES_BODY_MAX_BYTES")] = (
        8192
    )
    working_after_s: Annotated[float, about("Answer `working` when an MCP call takes this long")] = 45

    sensitive_headers: Annotated[tuple[str, ...], about("More headers whose values are secret")] = ()
    sensitive_fields: Annotated[tuple[str, ...], about("More fields whose values are secret, in every capture")] = ()
    redact_sensitive_headers: Annotated[bool, about("Mask authorization, cookie and the headers above")] = True
    entropy_min_len: Annotated[int, about("Shortest text that is masked for looking random")] = 24
    entropy_bits_min: Annotated[float, about("Least entropy of such text, in bits a character")] = 3.5

    db_path: Annotated[
        str, about("Where to keep indexes and user data; :memory: keeps nothing after exit", "CHARLES_DB_PATH")
    ] = ""
    store_max_mb: Annotated[int, about("Drop the least recently used indexes above this size")] = 20_480
    store_max_captures: Annotated[int, about("...or above this many", "CHARLES_STORE_MAX_CAPTURES")] = 100
    fts_body_max_bytes: Annotated[
        int, about("How much of each body the word index covers; 0 is all", "CHARLES_FTS_BODY_MAX_BYTES")
    ] = 0
    max_capture_mb: Annotated[int, about("Largest HTTP capture, unpacked")] = 8192
    max_entries: Annotated[int, about("Most entries in an HTTP capture")] = 2_000_000
    max_body_mb: Annotated[int, about("Largest decoded body")] = 256
    max_download_mb: Annotated[int, about("Largest capture fetched by URL")] = 500

    proxy: Annotated[Literal["auto", "charles", "mitmproxy"], about("The proxy behind capture=live")] = "auto"
    proxy_host: Annotated[str, about("The proxy's address", "CHARLES_PROXY_HOST")] = "127.0.0.1"
    proxy_port: Annotated[int, about("The proxy's port", "CHARLES_PROXY_PORT")] = 8888
    timeout_ms: Annotated[int, about("Time-out of a proxy command or a replay", "CHARLES_TIMEOUT_MS")] = 15_000
    charles_bin: Annotated[str, about("The Charles program", "CHARLES_BIN")] = ""
    convert_timeout_ms: Annotated[int, about("Time-out of `charles convert`", "CHARLES_CONVERT_TIMEOUT_MS")] = 60_000
    include_control_traffic: Annotated[
        bool, about("Keep a file's rows for control.charles", "CHARLES_INCLUDE_CONTROL_TRAFFIC")
    ] = False
    control_host: Annotated[str, about("Host name of Charles' Web Interface", "CHARLES_CONTROL_HOST")] = (
        "control.charles"
    )
    web_user: Annotated[str, about("Web Interface user", "CHARLES_WEB_USER")] = ""
    web_pass: Annotated[str, about("Web Interface password", "CHARLES_WEB_PASS")] = ""
    cache_ttl_ms: Annotated[int, about("How long a read of the live session is reused", "CHARLES_CACHE_TTL_MS")] = 5000
    export_timeout_ms: Annotated[int, about("Time-out of a session export", "CHARLES_EXPORT_TIMEOUT_MS")] = 60_000
    default_export_format: Annotated[
        str, about("export_session's format where the path names none", "CHARLES_EXPORT_FORMAT")
    ] = "har"
    charles_config_path: Annotated[str, about("Charles' own config file", "CHARLES_CONFIG_PATH")] = ""
    self_recording_max_mb: Annotated[int, about("Stop refreshing once Charles holds this much of our exports")] = 32
    mitmdump_path: Annotated[str, about("The mitmdump program")] = ""
    browser_path: Annotated[str, about("The Chrome, Chromium, Edge or Brave that set_recording opens")] = ""
    browser_devtools: Annotated[bool, about("Give that browser a DevTools port, open to every local user")] = False
    proxy_auth: Annotated[str, about("USER:PASSWORD that the embedded proxy demands; needed off loopback")] = ""
    upstream_ca: Annotated[str, about("PEM file of the authorities that replay and the embedded proxy trust")] = ""

    tshark_path: Annotated[str, about("The tshark program", "WIRESHARK_MCP_TSHARK_PATH")] = ""
    capinfos_path: Annotated[str, about("The capinfos program", "WIRESHARK_MCP_CAPINFOS_PATH")] = ""
    mergecap_path: Annotated[str, about("The mergecap program", "WIRESHARK_MCP_MERGECAP_PATH")] = ""
    editcap_path: Annotated[str, about("The editcap program", "WIRESHARK_MCP_EDITCAP_PATH")] = ""
    dumpcap_path: Annotated[str, about("The dumpcap program", "WIRESHARK_MCP_DUMPCAP_PATH")] = ""
    text2pcap_path: Annotated[str, about("The text2pcap program", "WIRESHARK_MCP_TEXT2PCAP_PATH")] = ""
    geoip_db: Annotated[tuple[str, ...], about("MaxMind database files", "GEOIP_DB_PATH")] = ()
    scheduler: Annotated[str, about("Address of a Dask scheduler that indexes packet shards")] = ""
    threat_lists: Annotated[tuple[str, ...], about("Files of bad URLs, hosts, addresses and TLS fingerprints")] = ()
    urlhaus_key: Annotated[str, about("abuse.ch Auth-Key, which lets detect_threats fetch URLhaus")] = ""

    loaded_for_charles: bool = False
    """Not a setting. `load` sets it if the user gave a Charles-only setting, even at its default value, or gave any
    setting through a CHARLES_ variable."""

    @property
    def has_charles_setting(self) -> bool:
        """Whether a setting that only Charles uses was given, or any setting came from a CHARLES_ variable."""
        defaults = Settings()
        differs = any(getattr(self, name) != getattr(defaults, name) for name in _ONLY_FOR_CHARLES)
        return differs or self.loaded_for_charles

    @property
    def max_body_bytes(self) -> int:
        return self.max_body_mb * MB

    @property
    def own_secrets(self) -> list[str]:
        """The operator's credentials, which no reply may show."""
        proxy_password = self.proxy_auth.partition(":")[2]
        return [secret for secret in (self.web_pass, proxy_password, self.urlhaus_key) if secret]


class Setting(NamedTuple):
    name: str
    type: Any
    default: Any
    description: str
    variables: tuple[str, ...]

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def described() -> Iterator[Setting]:
    """Yield each setting, with its description and the environment variables that set it."""
    for field in msgspec.structs.fields(Settings):
        if field.name == "loaded_for_charles":
            continue
        kind, meta = get_args(field.type)
        variables = (f"CAPSIFT_{field.name.upper()}", *meta.extra["aliases"])
        yield Setting(field.name, kind, field.default, meta.description, variables)


def config_dir() -> Path:
    return platformdirs.user_config_path("capsift", appauthor=False)


def load(flags: Mapping[str, Any] | None = None, config: str = "") -> Settings:
    """Read the settings. `config` names a file to use instead of config.json. Raises ConfigurationError."""
    from_file = _read_config(config)
    values = {}
    for setting in described():
        value = _given_value(setting, flags or {}, from_file)
        if value is not None:
            values[setting.name] = _convert(setting, value)
    has_charles_setting = any(name in values for name in _ONLY_FOR_CHARLES)
    return Settings(**values, loaded_for_charles=has_charles_setting or _has_charles_variable())


def _given_value(setting: Setting, flags: Mapping[str, Any], from_file: Mapping[str, Any]) -> Any:
    """Return the setting's value from its flag, or else the environment, or else the file. None if none gives it."""
    for value in (flags.get(setting.name), _from_environment(setting), from_file.get(setting.name)):
        if value is not None:
            return value
    return None


def _has_charles_variable() -> bool:
    """Return whether a setting is given by one of charles-mcp's variables, such as CHARLES_PROXY_PORT."""
    for setting in described():
        if any(name.startswith("CHARLES_") and os.environ.get(name) for name in setting.variables):
            return True
    return False


def _from_environment(setting: Setting) -> str | None:
    for variable in setting.variables:
        if os.environ.get(variable):
            return os.environ[variable]
    return None


def _convert(setting: Setting, value: Any) -> Any:
    """Return the value as the setting's type. A list may be one string, such as "a,b" or, as in PATH, "a:b"."""
    if isinstance(value, str) and isinstance(setting.default, tuple):
        value = [item.strip() for item in re.split(f"[,{os.pathsep}]", value) if item.strip()]
    try:
        return msgspec.convert(value, setting.type, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigurationError(f"The setting {setting.name} ({setting.flag}) is not valid: {error}.") from None


def _read_config(config: str) -> dict[str, Any]:
    path = Path(config).expanduser() if config else config_dir() / "config.json"
    if not config and not path.exists():
        return {}
    # JSON has no comments, so people write them as keys.
    values = {name: value for name, value in _read_object(path).items() if not name.startswith(("_", "$", "//"))}
    known = [setting.name for setting in described()]
    unknown = sorted(values.keys() - known)
    if unknown:
        raise ConfigurationError(f"{path} names the unknown setting {unknown[0]}.{suggestion(unknown[0], known)}")
    return values


def _read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"Cannot read the settings in {path}: {error}. Fix or remove the file.") from None
    if not isinstance(content, dict):
        raise ConfigurationError(f"{path} must hold one JSON object of settings.")
    return content
