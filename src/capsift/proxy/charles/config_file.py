"""Finds, backs up and rewrites Charles' own config file, which also holds the user's licence, passwords and rules."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from capsift import file_locks, file_replacement, paths
from capsift.errors import FileNotFound, UnsupportedFormat
from capsift.proxy.rules import Rules
from capsift.settings import MB, Settings

from .config_merge import ConfigMerge
from .settings_xml import elements_by_section

_MAX_CONFIG_BYTES = 32 * MB


class SavedConfig(NamedTuple):
    backup: Path | None
    """None if the config had the rules already."""
    switched_off: list[str]
    """The tools of Charles, such as Rewrite, that hold capsift's rules but are switched off."""


def locate(settings: Settings, given: str) -> Path:
    """Return the given file, else the one in the settings, else the system's usual one. Raises FileNotFound."""
    chosen = given or settings.charles_config_path
    path = paths.writable(settings, Path(chosen) if chosen else usual_file(), overwrite=True)
    if not path.exists():
        raise FileNotFound(f"There is no Charles config at {path}. Start and quit Charles once, or give config_path.")
    return path


def usual_file() -> Path:
    home = Path.home()
    if sys.platform == "darwin":
        return home / "Library/Preferences/com.xk72.charles.config"
    if sys.platform == "win32":
        return _file_on_windows(home)
    return home / ".charles.config"


def _file_on_windows(home: Path) -> Path:
    """Return the path of Charles' config on Windows.

    The edition from the Microsoft Store keeps its config in its package's folder.
    """
    roaming = Path(os.environ.get("APPDATA", home / "AppData/Roaming"))
    local = Path(os.environ.get("LOCALAPPDATA", home / "AppData/Local"))
    usual = roaming / "Charles/charles.config"
    store_edition_files = list(local.glob("Packages/XK72.Charles_*/RoamingState/charles.config"))
    if store_edition_files and not usual.exists():
        return store_edition_files[0]
    return usual


def save(settings: Settings, config: Path, rules: Rules, enable: bool) -> SavedConfig:
    """Merge the rules into the config and, with `enable`, switch their tools on.

    Charles must not be running: it would overwrite the file when it exits.
    Raises UnsupportedFormat, and writes nothing, if the config cannot be edited safely.
    """
    # The config cannot say which rules are ours, and only ours may be replaced. This file lists their fingerprints.
    own_rules_file = paths.data_dir(settings) / "charles-rules.v1.txt"
    with file_locks.locked(own_rules_file.with_suffix(".lock")):
        old_fingerprints = _read_fingerprints(own_rules_file)
        with config.open("rb") as file:
            before = file.read(_MAX_CONFIG_BYTES)  # XML that is cut off here does not parse, and so is refused

        try:
            merge = _merged(before, old_fingerprints, rules, enable)
        except ValueError as error:
            raise UnsupportedFormat(
                f"{config} was left as it is: {error}. Import the rules in Charles, or name another config_path."
            ) from None
        if merge.data == before:
            return SavedConfig(None, merge.switched_off)

        new_fingerprints = merge.own_fingerprints
        backup = _back_up(config, before)
        # Until the config is replaced, both the old rules and the new count as ours, in case the work stops between.
        _write_fingerprints(own_rules_file, old_fingerprints | new_fingerprints)
        with file_replacement.replacing(config) as draft:
            draft.write_bytes(merge.data)
        _write_fingerprints(own_rules_file, new_fingerprints)
    return SavedConfig(backup, merge.switched_off)


def _merged(config: bytes, own_fingerprints: set[str], rules: Rules, enable: bool) -> ConfigMerge:
    """Merge the rules into the config's content. Raises ValueError if that cannot be done safely."""
    merge = ConfigMerge(config, own_fingerprints.copy())
    for section, elements in elements_by_section(rules).items():
        merge.add(section, elements, enable)
    return merge


def _write_fingerprints(file: Path, fingerprints: set[str]) -> None:
    with file_replacement.replacing(file) as draft:
        draft.write_text("\n".join(sorted(fingerprints)), encoding="ascii")


def _read_fingerprints(file: Path) -> set[str]:
    if not file.exists():
        return set()
    return set(file.read_text(encoding="ascii").split())


def _back_up(config: Path, content: bytes) -> Path:
    timestamp = time.strftime("%Y%m%d-%H%M%S")
    handle, name = tempfile.mkstemp(prefix=f"{config.name}.{timestamp}.", suffix=".bak", dir=config.parent)
    with os.fdopen(handle, "wb") as backup:
        backup.write(content)
        backup.flush()
        os.fsync(handle)
    return Path(name)
