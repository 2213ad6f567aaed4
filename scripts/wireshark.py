"""Unpacks a newer Wireshark than the system's into .tools, from the Debian mirror that apt already uses.

Nothing is installed: apt works on private lists, and the programs run with their own copy of the C library.

python scripts/wireshark.py 4.6     prints the folder to put first on PATH
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
SUITES = {"4.4": "trixie", "4.6": "sid"}
PROGRAMS = ("capinfos", "mergecap", "editcap", "dumpcap", "text2pcap", "tshark")
"""tshark is last, so a folder in which it runs is complete."""
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
BY_HAND = "Install that version from wireshark.org, put its folder first on PATH, and leave out --wireshark."


def provide(wanted):
    """Return the folder with the programs of this Wireshark version, or of a newer one. They are fetched once."""
    if wanted not in SUITES:
        sys.exit(f"Wireshark {' and '.join(SUITES)} can be fetched, but not {wanted!r}. {BY_HAND}")
    folder = TOOLS / f"wireshark-{wanted}"
    if installed_version(folder) < parse_version(wanted):
        print(f"Unpacking Wireshark from Debian {SUITES[wanted]} into {folder} ...", file=sys.stderr)
        unpack(SUITES[wanted], folder)
    version = installed_version(folder)
    if not version:
        sys.exit(f"{folder / 'bin' / 'tshark'} does not run on this machine. {BY_HAND}")
    shown = ".".join(map(str, version))
    if version < parse_version(wanted):
        sys.exit(f"Debian {SUITES[wanted]} has Wireshark {shown}, which is older than {wanted}. {BY_HAND}")
    print(f"Using Wireshark {shown}", file=sys.stderr)
    return folder / "bin"


def parse_version(text):
    """The first version number in the text as a tuple; empty if there is none."""
    found = re.search(r"\d+(?:\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def installed_version(folder):
    try:
        finished = subprocess.run([folder / "bin" / "tshark", "--version"], capture_output=True, text=True, check=False)
    except OSError:
        return ()
    return parse_version(finished.stdout)


def debian_mirror():
    """The address from which apt takes this system's own Debian release."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb") and KEYRING.exists()):
        sys.exit(f"Other Wireshark versions are taken from Debian's packages, and this system has none. {BY_HAND}")
    if os.environ.get("DEBIAN_MIRROR"):
        return os.environ["DEBIAN_MIRROR"]
    system = platform.freedesktop_os_release()
    releases = (system.get("VERSION_CODENAME"), "stable", "testing", "unstable", "sid")
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        release, _, address = line.partition(" ")
        if system["ID"] == "debian" and release in releases and "debian" in address:
            return address
    sys.exit(f"apt knows no Debian mirror here. Set DEBIAN_MIRROR to the address of one. Otherwise: {BY_HAND}")


def unpack(suite, folder):
    mirror = debian_mirror()
    shutil.rmtree(folder, ignore_errors=True)
    root = folder / "root"
    root.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for package in download(mirror, suite, Path(scratch)):
            subprocess.run(["dpkg-deb", "-x", package, root], check=True)
    write_launchers(root, folder / "bin")


def download(mirror, suite, scratch):
    """Return the packages of tshark and of all that it needs."""
    for name in ("lists/partial", "cache/archives/partial", "empty"):
        (scratch / name).mkdir(parents=True)
    (scratch / "status").touch()
    (scratch / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} {suite} main\n")
    options = {
        "Dir::Etc::sourcelist": scratch / "sources.list",
        "Dir::Etc::sourceparts": scratch / "empty",
        "Dir::State::lists": scratch / "lists",
        "Dir::State::status": scratch / "status",
        "Dir::State::extended_states": scratch / "states",
        "Dir::Cache": scratch / "cache",
        "Acquire::Languages": "none",
        "Acquire::Retries": "3",
        # apt's own user may not write into the checkout.
        "APT::Sandbox::User": "root",
        "Debug::NoLocking": "1",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    for step in (["update"], ["install", "-y", "--download-only", "--no-install-recommends", "tshark"]):
        if subprocess.run([*apt, *step], stdout=sys.stderr, check=False).returncode:
            sys.exit(f"apt could not fetch tshark from Debian {suite}. {BY_HAND}")
    return sorted((scratch / "cache" / "archives").glob("*.deb"))


def write_launchers(root, folder):
    own_loader = next(root.glob("usr/lib/*-linux-*/ld-linux*.so.*"))
    libraries = own_loader.parent
    # Wireshark finds usr/share from the program that was started, so the loader must stand in usr/bin.
    loader = shutil.copy(own_loader, root / "usr/bin/loader")
    folder.mkdir()
    for program in PROGRAMS:
        command = [loader, "--library-path", libraries, root / "usr/bin" / program]
        lines = [
            "#!/bin/sh",
            f"export GCONV_PATH={shlex.quote(str(libraries / 'gconv'))}",
            f"export WIRESHARK_DATA_DIR={shlex.quote(str(root / 'usr/share/wireshark'))}",
            f'exec {shlex.join(map(str, command))} "$@"',
        ]
        (folder / program).write_text("\n".join(lines) + "\n")
        (folder / program).chmod(0o755)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(provide(sys.argv[1]))
