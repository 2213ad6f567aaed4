"""Edit a page in MediaWiki: a login token, and a multipart form with many hidden fields."""

import time

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..stacks import PHP, drop_php_sessions, php_server, query_sqlite

ROOT = "/usr/share/mediawiki"
TEXT = "Printer is on fire"
HIDDEN_FIELDS = ("wpEditToken", "wpStarttime", "wpEdittime", "editRevId", "parentRevId", "wpAutoSummary")
SETTINGS = """
$wgPingback = false;
$wgGroupPermissions['*']['edit'] = false;
$wgJobRunRate = 0;
"""


class MediaWiki(Flow):
    name = "mediawiki"
    app = "MediaWiki 1.39"
    port = 21050
    needs = (PHP, Apt("mediawiki"))
    target = Target("POST", "action=submit")
    typed = {"wpTextbox1": TEXT}
    secret_patterns = {"edit/login token": r'value="([0-9a-f]{32,40})\+\\'}
    sources = {
        **dict.fromkeys(HIDDEN_FIELDS, "hidden input of GET action=edit"),
        "cookie:wiki_session": "Set-Cookie of the login POST",
    }

    def set_up(self):
        database = ["--dbtype", "sqlite", "--dbpath", self.folder / "data", "--dbname", "wiki"]
        site = ["--confpath", self.folder, "--server", self.url, "--scriptpath", "", "--skins", "Vector"]
        self.run("php", f"{ROOT}/maintenance/install.php", *database, *site, "--pass", PASSWORD, "Wiki", USER)
        self.write("LocalSettings.php", (self.folder / "LocalSettings.php").read_text() + SETTINGS)

    def environment(self):
        return {"MW_CONFIG_FILE": str(self.folder / "LocalSettings.php")}

    def commands(self):
        return [php_server(self, ROOT)]

    def drop_sessions(self):
        drop_php_sessions(self)
        for path in self.folder.glob("data/wikicache.sqlite*"):
            path.write_bytes(b"")

    def reset(self):
        self.run("php", f"{ROOT}/maintenance/edit.php", "Notes", input=f"old text {time.time()}")

    def done(self):
        return self.http("GET", "/index.php?title=Notes&action=raw").text == TEXT

    def bystanders(self):
        others = "select page_title, page_latest from page where page_title != 'Notes' order by 1"
        return query_sqlite(self.folder / "data/wiki.sqlite", others)

    def log_in(self, page, password):
        page.goto(f"{self.url}/index.php?title=Special:UserLogin")
        page.fill("#wpName1", USER)
        page.fill("#wpPassword1", password)
        page.click("#wpLoginAttempt")

    def act(self, page):
        page.goto(f"{self.url}/index.php?title=Notes&action=edit")
        page.fill("#wpTextbox1", TEXT)
        page.click("#wpSave")
