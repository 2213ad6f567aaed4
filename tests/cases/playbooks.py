"""Playbooks for tests."""

from capsift.settings import config_dir

BUNDLED = {"triage", "malware_c2", "lateral_movement", "data_exfil", "initial_access", "slow_network", "login_failure"}


def write_playbook(text, name="mine.yaml", folder=None, encoding="utf-8"):
    folder = folder or config_dir() / "playbooks"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name
