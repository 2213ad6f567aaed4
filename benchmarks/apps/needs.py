"""What a flow needs from Debian, PyPI, npm or conda-forge. Each is installed once; all but Debian's in APPS_HOME."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from .system import APPS_HOME, HarnessError, run

BASE_PYTHON = Path(sys.base_prefix) / "bin" / "python3"


def announce(packages):
    print(f"Installing {' '.join(packages)} ...", file=sys.stderr, flush=True)


class Apt:
    """Debian packages. The services that they bring are not started."""

    POLICY = Path("/usr/sbin/policy-rc.d")

    def __init__(self, *packages):
        self.packages = packages

    def install(self):
        missing = [package for package in self.packages if not self.is_installed(package)]
        if not missing:
            return
        if os.geteuid() != 0:
            raise HarnessError(f"Install these Debian packages first, or run as root: {' '.join(missing)}")
        announce(missing)
        # Debian starts a package's service unless this program exits 101.
        has_own_policy = self.POLICY.exists()
        if not has_own_policy:
            self.POLICY.write_text("#!/bin/sh\nexit 101\n")
            self.POLICY.chmod(0o755)
        try:
            self.apt_get("update")
            self.apt_get("install", "-y", "--no-install-recommends", *missing)
        finally:
            if not has_own_policy:
                self.POLICY.unlink()

    @staticmethod
    def apt_get(*arguments):
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600", *arguments, env=environment)

    @staticmethod
    def is_installed(package):
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
        return subprocess.run(query, capture_output=True, text=True, check=False).stdout == "installed"


class Prefix:
    """Packages in a folder of their own, which is made anew when the list changes."""

    kind = ""

    def __init__(self, name, *packages):
        self.packages = packages or (name,)
        self.folder = APPS_HOME / self.kind / name

    def bin(self, program):
        return self.folder / "bin" / program

    def install(self):
        stamp = self.folder / "installed.txt"
        wanted = "\n".join(self.packages)
        with FileLock(f"{self.folder}.lock"):
            if stamp.exists() and stamp.read_text() == wanted:
                return
            announce(self.packages)
            shutil.rmtree(self.folder, ignore_errors=True)
            self.create()
            stamp.write_text(wanted)

    def create(self):
        raise NotImplementedError


class Uv(Prefix):
    kind = "python"

    def create(self):
        run(BASE_PYTHON, "-m", "venv", self.folder)
        run(self.bin("python"), "-m", "pip", "install", "-q", *self.packages)

    def environment(self):
        return {**os.environ, "UV_CACHE_DIR": str(APPS_HOME / "cache" / "uv"), "UV_PYTHON_DOWNLOADS": "never"}

    def run(self, *arguments):
        self.install()
        run(self.bin("uv"), *arguments, env=self.environment(), cwd=APPS_HOME)


UV = Uv("uv")


class PyPI(Prefix):
    """A virtual environment."""

    kind = "python"

    def create(self):
        UV.run("venv", "--python", BASE_PYTHON, self.folder)
        UV.run("pip", "install", "--compile-bytecode", "--python", self.bin("python"), *self.packages)


class Library(Prefix):
    """PyPI packages that the benchmark's own process can import once they are installed."""

    kind = "libraries"

    def create(self):
        UV.run("pip", "install", "--compile-bytecode", "--python", BASE_PYTHON, "--target", self.folder, *self.packages)

    def install(self):
        super().install()
        site.addsitedir(str(self.folder))


class Npm(Prefix):
    kind = "npm"

    def bin(self, program):
        return self.folder / "node_modules" / ".bin" / program

    def create(self):
        self.folder.mkdir(parents=True)
        run("npm", "install", "--prefix", self.folder, "--no-audit", "--no-fund", *self.packages)


class Conda(Prefix):
    kind = "conda"

    def create(self):
        if not shutil.which("micromamba"):
            raise HarnessError(f"micromamba must be on PATH to install {' '.join(self.packages)}")
        run("micromamba", "create", "-y", "-q", "-p", self.folder, "-c", "conda-forge", *self.packages)
