"""Edit a page in DokuWiki, whose password field is named `p`."""

import shutil
import time

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..stacks import PHP, drop_php_sessions, empty_folder, php_server

TEXT = "Printer is on fire"
SETTINGS = """\
<?php
$conf['useacl'] = 1;
$conf['superuser'] = '@admin';
$conf['updatecheck'] = 0;
$conf['dnslookups'] = 0;
$conf['savedir'] = '{data}';
"""


class DokuWiki(Flow):
    name = "dokuwiki"
    app = "DokuWiki 2022-07-31a"
    port = 21040
    needs = (PHP, Apt("dokuwiki"))
    target = Target("POST", "doku.php", "do%5Bsave%5D")
    typed = {"wikitext": TEXT}
    secret_patterns = {"sectok": r'name="sectok" value="([^"]+)"'}
    sources = {
        "form:sectok": "hidden input of GET do=edit",
        "form:changecheck": "hidden input of GET do=edit (MD5 of the old text)",
        "form:date": "hidden input of GET do=edit",
        "cookie:DW<md5>": "Set-Cookie of the login POST",
    }

    def set_up(self):
        root = self.folder / "www"
        shutil.copytree("/usr/share/dokuwiki", root, ignore=shutil.ignore_patterns("preload.php"))
        shutil.copytree("/etc/dokuwiki", root / "conf", dirs_exist_ok=True)
        shutil.copytree("/var/lib/dokuwiki/data", self.folder / "data")
        hashed = self.run("php", "-r", "echo password_hash($argv[1], PASSWORD_BCRYPT);", PASSWORD)
        self.write("www/conf/local.php", SETTINGS.format(data=self.folder / "data"))
        self.write("www/conf/users.auth.php", f"{USER}:{hashed}:Marlowe:m@example.test:user\n")
        self.write("www/conf/acl.auth.php", "*\t@ALL\t1\n*\t@user\t8\n")

    def commands(self):
        return [php_server(self, self.folder / "www")]

    def drop_sessions(self):
        drop_php_sessions(self)
        # The login cookie and the CSRF token are signed with these.
        for salt in (self.folder / "data/meta").glob("_htcookiesalt*"):
            salt.unlink()

    def reset(self):
        # A revision is named by its second, so each of two changes needs one of its own.
        time.sleep(1)
        self.write("data/pages/notes.txt", f"old text {time.time()}")
        empty_folder(self.folder / "data/locks")
        empty_folder(self.folder / "data/cache")
        time.sleep(1)

    def pages(self):
        return {path.stem: path.read_text() for path in (self.folder / "data/pages").glob("*.txt")}

    def done(self):
        return self.pages().get("notes") == TEXT

    def bystanders(self):
        return {name: text for name, text in self.pages().items() if name != "notes"}

    def log_in(self, page, password):
        page.goto(f"{self.url}/doku.php?id=start&do=login")
        page.fill("[name=u]", USER)
        page.fill("[name=p]", password)
        page.press("[name=p]", "Enter")

    def act(self, page):
        page.goto(f"{self.url}/doku.php?id=notes&do=edit")
        page.fill("#wiki__text", TEXT)
        page.click("#edbtn__save")
