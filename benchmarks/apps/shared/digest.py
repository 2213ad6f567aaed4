"""Upload a file to Apache's WebDAV with HTTP Digest authentication."""

import hashlib

from ..flow import PASSWORD, USER, ClientFlow, Target
from ..needs import Apt, PyPI

REQUESTS = PyPI("requests")
TEXT = "Printer is on fire"
MODULES = ("mpm_prefork", "authz_core", "authz_user", "authn_core", "authn_file", "auth_digest", "dav", "dav_fs")
SETTINGS = """\
ServerName localhost
ServerRoot {folder}
PidFile apache.pid
User www-data
Group www-data
ErrorLog error.log
Listen 127.0.0.1:{port}
DocumentRoot files
DavLockDB {folder}/locks/dav
<Location />
    Dav On
    AuthType Digest
    AuthName files
    AuthUserFile users
    Require valid-user
</Location>
"""
CLIENT = """\
import sys, requests
url, text, user, password, proxy = sys.argv[1:]
requests.put(url, data=text, auth=requests.auth.HTTPDigestAuth(user, password), proxies={"http": proxy})
"""


class Digest(ClientFlow):
    name = "digest"
    app = "Apache 2.4 WebDAV; the client is requests"
    port = 21150
    proxy_port = 21151
    needs = (Apt("apache2-bin"), REQUESTS)
    target = Target("PUT", "note.txt")
    typed = {"body": TEXT}
    secret_patterns = {"digest response": r'response="(\w+)"'}
    sources = {"header:authorization": "MD5 of the login, the nonce of the 401, a client nonce, the method and the URI"}

    def set_up(self):
        for name in ("files", "locks"):
            (self.folder / name).mkdir()
            (self.folder / name).chmod(0o777)
        digest = hashlib.md5(f"{USER}:files:{PASSWORD}".encode()).hexdigest()
        self.write("users", f"{USER}:files:{digest}\n")
        modules = "".join(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n" for name in MODULES)
        self.write("apache.conf", modules + SETTINGS.format(folder=self.folder, port=self.port))

    def commands(self):
        return [["/usr/sbin/apache2", "-f", self.folder / "apache.conf", "-DFOREGROUND"]]

    def files(self):
        return {path.name: path.read_text() for path in (self.folder / "files").glob("*.txt")}

    def reset(self):
        (self.folder / "files/note.txt").unlink(missing_ok=True)
        self.write("files/other.txt", "Toner is low")

    def done(self):
        return self.files().get("note.txt") == TEXT

    def bystanders(self):
        return {name: text for name, text in self.files().items() if name != "note.txt"}

    def run_client(self, password, proxy):
        self.run(REQUESTS.bin("python"), "-c", CLIENT, f"{self.url}/note.txt", TEXT, USER, password, proxy)
