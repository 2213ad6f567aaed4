"""Create a label in Tiny Tiny RSS."""

import hashlib
import os
from pathlib import Path

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..servers import Servers
from ..stacks import MARIADB, PHP, MariaDB, php_server

LABEL = "Printers"
DATABASE_PORT = 23031
DATABASE = f"""\
$dbtype = 'mysql'; $dbserver = '127.0.0.1'; $dbport = {DATABASE_PORT}; $dbname = $dbuser = $dbpass = 'ttrss';"""
CREATE = """\
create database ttrss;
grant all on ttrss.* to ttrss@localhost identified by 'ttrss';
use ttrss;
source /usr/share/tt-rss/schema/ttrss_schema_mysql.sql
update ttrss_users set login = '{user}', pwd_hash = 'SHA1:{digest}';
delete from ttrss_feeds;
"""


class TinyTinyRss(Flow):
    name = "ttrss"
    app = "Tiny Tiny RSS 21 (PHP)"
    port = 23030
    other_ports = (DATABASE_PORT,)
    needs = (PHP, MARIADB, Apt("dbconfig-no-thanks", "tt-rss"))
    target = Target("POST", "/backend.php", LABEL)
    typed = {"label": LABEL}

    def __init__(self):
        super().__init__()
        self.database = MariaDB(self, DATABASE_PORT)

    def set_up(self):
        self.run("cp", "-rL", "/usr/share/tt-rss/www", "www")
        for name in ("export", "feeds", "images", "upload"):
            (self.folder / "cache" / name).mkdir(parents=True)
        changes = {
            "include_once('/etc/tt-rss/database.php');": DATABASE,
            "%SELF_URL_PATH": f"{self.url}/",
            "/var/lib/tt-rss": str(self.folder / "cache"),
            "/var/cache/tt-rss": str(self.folder / "cache"),
            "'CHECK_FOR_UPDATES', true": "'CHECK_FOR_UPDATES', false",
        }
        settings = Path("/etc/tt-rss/config.php").read_text()
        for old, new in changes.items():
            settings = settings.replace(old, new)
        self.write("www/config.php", settings)

        self.database.set_up()
        with Servers([self.database.command()], self.other_ports, self.folder / "app.log", {}):
            self.database.query(CREATE.format(user=USER, digest=hashlib.sha1(PASSWORD.encode()).hexdigest()))
        self.run("chmod", "-R", "a+rwX", "www/feed-icons", "cache")

    def commands(self):
        server = php_server(self, self.folder / "www")
        if os.geteuid() == 0:  # the app refuses to run as root
            server = ["setpriv", "--reuid=www-data", "--regid=www-data", "--clear-groups", *server]
        return [self.database.command(), server]

    def query(self, statement):
        return self.database.query(f"use ttrss; {statement}")

    def prepare(self):
        self.query("delete from ttrss_sessions")

    def reset(self):
        self.query("delete from ttrss_labels2; insert into ttrss_labels2 (owner_uid, caption) values (1, 'Toner')")

    def done(self):
        return self.query(f"select owner_uid from ttrss_labels2 where caption = '{LABEL}'") == ["1"]

    def bystanders(self):
        return self.query(f"select * from ttrss_labels2 where caption != '{LABEL}'")

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill(".dijitTextBox [name=login]", USER)
        page.fill(".dijitTextBox [name=password]", password)
        page.get_by_role("button", name="Log in").click()

    def act(self, page):
        page.goto(f"{self.url}/prefs.php")
        page.get_by_role("tab", name="Labels").click()
        page.once("dialog", lambda dialog: dialog.accept(LABEL))
        page.get_by_role("button", name="Create label").click()
