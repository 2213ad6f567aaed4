"""Makes programs that use Windows' own TLS library, Schannel, trust the recording proxy.

They ignore the usual CA variables, and refuse the proxy's certificates because these have no revocation data.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_CURL_FOLDER_VARIABLES = ("CURL_HOME", "XDG_CONFIG_HOME", "HOME", "USERPROFILE", "APPDATA")
_CURL_FILE_NAMES = (".curlrc", "_curlrc")


def trust_variables(ca_certificate: Path, folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to `environment`, for curl, Git and Cargo. curl's config is written into `folder`."""
    _write_curl_settings(ca_certificate, folder, environment)
    return {
        "CURL_HOME": str(folder),
        **_git_setting("http.schannelUseSSLCAInfo", "true", environment),
        "CARGO_HTTP_CHECK_REVOKE": "false",
    }


def _git_setting(key: str, value: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that give Git one more setting, numbered after those that `environment` gives it."""
    given_count = environment.get("GIT_CONFIG_COUNT", "")
    number = int(given_count) if given_count.isdecimal() else 0
    return {"GIT_CONFIG_COUNT": str(number + 1), f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}


def _write_curl_settings(ca_certificate: Path, folder: Path, environment: Mapping[str, str]) -> None:
    added = f'\ncacert = "{ca_certificate.as_posix()}"\nssl-no-revoke\n'
    curl_settings = _users_curl_settings(environment) + added.encode()
    for name in _CURL_FILE_NAMES:  # older versions know only `_curlrc`
        (folder / name).write_bytes(curl_settings)


def _users_curl_settings(environment: Mapping[str, str]) -> bytes:
    """Return the content of the user's curl config.

    curl reads only the first file that it finds, so ours must repeat the user's.
    """
    for variable in _CURL_FOLDER_VARIABLES:
        if not environment.get(variable):
            continue
        names = ("curlrc", *_CURL_FILE_NAMES) if variable == "XDG_CONFIG_HOME" else _CURL_FILE_NAMES
        for name in names:
            with suppress(OSError):
                return Path(environment[variable], name).read_bytes()
    return b""
