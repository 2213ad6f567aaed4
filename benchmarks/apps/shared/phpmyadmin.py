"""Create a database in phpMyAdmin: cookies that rotate, and routing by a query parameter."""

import shutil

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..stacks import MARIADB, PHP, MariaDB, drop_php_sessions, php_server

DATABASE = "printers"
SETTINGS = """\
<?php
$cfg['blowfish_secret'] = '0123456789abcdef0123456789abcdef';
$cfg['VersionCheck'] = false;
$cfg['SendErrorReports'] = 'never';
$cfg['TempDir'] = '{folder}/tmp';
$cfg['Servers'][1] = ['host' => '127.0.0.1', 'port' => {port}, 'auth_type' => 'cookie'];
"""


class PhpMyAdmin(Flow):
    name = "phpmyadmin"
    app = "phpMyAdmin 5.2"
    port = 21090
    other_ports = (21091,)
    needs = (PHP, MARIADB, Apt("phpmyadmin"))
    target = Target("POST", "databases/create")
    typed = {"new_db": DATABASE}
    secret_patterns = {"token": r'name="token" value="(\w+)"'}
    sources = {
        "form:token": "script or hidden input of the page after login (differs from the login page)",
        "cookie:phpMyAdmin, pmaUser-1, pmaAuth-1": "Set-Cookie of the login POST",
        "form:_nocache": "the client's clock and a random number",
    }

    def __init__(self):
        super().__init__()
        self.database = MariaDB(self, self.other_ports[0])

    def set_up(self):
        self.database.set_up()
        # Debian's package has links to documents that may not be installed.
        shutil.copytree("/usr/share/phpmyadmin", self.folder / "www", ignore=shutil.ignore_patterns("doc"))
        settings = self.write("config.php", SETTINGS.format(folder=self.folder, port=self.database.port))
        paths = self.folder / "www/libraries/vendor_config.php"
        paths.write_text(paths.read_text().replace("/etc/phpmyadmin/config.inc.php", str(settings)))

    def commands(self):
        return [self.database.command(), php_server(self, self.folder / "www")]

    def drop_sessions(self):
        drop_php_sessions(self)

    def prepare(self):
        self.database.query(f"grant all on *.* to {USER}@localhost identified by '{PASSWORD}'")

    def reset(self):
        self.database.query(f"drop database if exists {DATABASE}")

    def done(self):
        return DATABASE in self.database.query("show databases")

    def bystanders(self):
        return [name for name in self.database.query("show databases") if name != DATABASE]

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("#input_username", USER)
        page.fill("#input_password", password)
        page.click("#input_go")

    def act(self, page):
        page.goto(f"{self.url}/index.php?route=/server/databases", wait_until="networkidle")
        page.fill("#text_create_db", DATABASE)
        page.click("#buttonGo")
