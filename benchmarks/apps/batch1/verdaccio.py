"""Log in to a Verdaccio registry with npm, then deprecate one version of a package."""

import base64
import gzip
import hashlib
import json
import shutil
import time

from ..flow import PASSWORD, USER, ClientFlow, Target
from ..needs import Npm, PyPI

VERDACCIO = Npm("verdaccio", "verdaccio@6.1")
PEXPECT = PyPI("pexpect")
PACKAGE, VERSION, MESSAGE = "printer-driver", "1.0.0", "Printer is on fire"
SETTINGS = {
    "storage": "./storage",
    "auth": {"htpasswd": {"file": "./users"}},
    "uplinks": {},
    "packages": {"**": {"access": "$authenticated", "publish": "$authenticated", "unpublish": "$authenticated"}},
}
# npm asks for a login only on a terminal.
TYPE_LOGIN = """\
import sys, pexpect
user, password, *options = sys.argv[1:]
npm = pexpect.spawn("npm", ["login", "--auth-type=legacy", *options], timeout=120)
npm.expect("Username:")
npm.sendline(user)
npm.expect("Password:")
npm.sendline(password)
print(npm.read().decode())
"""


class Verdaccio(ClientFlow):
    name = "verdaccio"
    app = "Verdaccio 6; the client is npm"
    port = 21260
    proxy_port = 21261
    needs = (VERDACCIO, PEXPECT)
    target = Target("PUT", f"/{PACKAGE}", MESSAGE)
    typed = {"package": PACKAGE, "version": VERSION, "message": MESSAGE}
    secret_patterns = {"token": r"authorization: Bearer (\S+)"}

    def api(self, method, path, **options):
        return self.http(method, path, auth=(USER, PASSWORD), **options)

    def set_up(self):
        self.write("config.yaml", json.dumps(SETTINGS))
        hashed = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
        self.write("users", f"{USER}:{{SHA}}{hashed}\n")

    def commands(self):
        return [[VERDACCIO.bin("verdaccio"), "--config", "config.yaml", "--listen", f"127.0.0.1:{self.port}"]]

    def drop_sessions(self):
        # It holds the key that tokens are made with.
        (self.folder / "storage/.verdaccio-db.json").unlink(missing_ok=True)

    def reset(self):
        # A colleague has published another version since, which must stay.
        shutil.rmtree(self.folder / "storage" / PACKAGE, ignore_errors=True)
        self.publish(VERSION)
        self.publish(f"1.1.{time.time_ns() // 1_000_000}")

    def publish(self, version):
        file_name = f"{PACKAGE}-{version}.tgz"
        archive = gzip.compress(bytes(1024), mtime=0)  # an empty tar file
        dist = {"shasum": hashlib.sha1(archive).hexdigest(), "tarball": f"{self.url}/{PACKAGE}/-/{file_name}"}
        document = {
            "name": PACKAGE,
            "dist-tags": {"latest": version},
            "versions": {version: {"name": PACKAGE, "version": version, "dist": dist}},
            "_attachments": {file_name: {"data": base64.b64encode(archive).decode(), "length": len(archive)}},
        }
        self.api("PUT", f"/{PACKAGE}", json=document)

    def deprecations(self):
        versions = self.api("GET", f"/{PACKAGE}").json()["versions"]
        return {version: manifest.get("deprecated") for version, manifest in versions.items()}

    def done(self):
        return self.deprecations().get(VERSION) == MESSAGE

    def bystanders(self):
        return {version: message for version, message in self.deprecations().items() if version != VERSION}

    def run_client(self, password, proxy):
        settings = self.write("npmrc", f"registry={self.url}/\nproxy={proxy}\nupdate-notifier=false\n")
        options = [f"--userconfig={settings}", f"--registry={self.url}/"]
        if "Logged in" in self.run(PEXPECT.bin("python"), "-c", TYPE_LOGIN, USER, password, *options):
            self.run("npm", "deprecate", f"{PACKAGE}@{VERSION}", MESSAGE, *options)
