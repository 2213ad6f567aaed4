"""Add a graph tree in Cacti, then publish it from the list of trees."""

import hashlib
import shutil

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..servers import Servers
from ..stacks import MARIADB, PHP, MariaDB, drop_php_sessions, php_server

TREE = "Printers"
DATABASE_PORT = 24011
SETTINGS = """\
<?php
$database_type = 'mysql';
$database_hostname = '127.0.0.1';
$database_port = '{port}';
$database_default = $database_username = $database_password = 'cacti';
$url_path = '/';
$path_csrf_secret = '{folder}/csrf-secret.php';
"""
CREATE = """\
create database cacti;
grant all on cacti.* to cacti@localhost identified by 'cacti';
use cacti;
source /usr/share/cacti/conf_templates/cacti.sql
update version set cacti = '{version}';
update user_auth set username = '{user}', password = '{digest}', must_change_password = '' where id = 1;
replace into settings values ('path_cactilog', '{folder}/cacti.log');
"""


class Cacti(Flow):
    name = "cacti"
    app = "Cacti 1.2 (PHP)"
    port = 24010
    other_ports = (DATABASE_PORT,)
    needs = (PHP, MARIADB, Apt("dbconfig-no-thanks", "cacti"))
    target = Target("POST", "/tree.php", "selected_items")
    typed = {"name": TREE}

    def __init__(self):
        super().__init__()
        self.database = MariaDB(self, DATABASE_PORT)

    def set_up(self):
        shutil.copytree("/usr/share/cacti/site", self.folder / "www", ignore=shutil.ignore_patterns("config.php"))
        self.write("www/include/config.php", SETTINGS.format(folder=self.folder, port=DATABASE_PORT))
        version = (self.folder / "www/include/cacti_version").read_text().strip()
        digest = hashlib.md5(PASSWORD.encode()).hexdigest()
        self.database.set_up()
        with Servers([self.database.command()], self.other_ports, self.folder / "app.log", {}):
            self.database.query(CREATE.format(version=version, user=USER, digest=digest, folder=self.folder))

    def commands(self):
        return [self.database.command(), php_server(self, self.folder / "www")]

    def drop_sessions(self):
        drop_php_sessions(self)

    def query(self, statement):
        return self.database.query(f"use cacti; {statement}")

    def reset(self):
        self.query(f"update graph_tree set name = concat('Old ', id), enabled = '' where name = '{TREE}'")
        self.query("insert into graph_tree (name, enabled) values ('Scanners', '')")

    def done(self):
        return self.query(f"select enabled from graph_tree where name = '{TREE}'") == ["on"]

    def bystanders(self):
        return self.query(f"select id, name, enabled, locked from graph_tree where name != '{TREE}' order by id")

    def log_in(self, page, password):
        page.goto(f"{self.url}/index.php")
        page.fill("#login_username", USER)
        page.fill("#login_password", password)
        page.press("#login_password", "Enter")

    def act(self, page):
        page.goto(f"{self.url}/tree.php?action=edit")
        page.fill("#name", TREE)
        page.get_by_role("button", name="Create").click()
        page.wait_for_selector(f"text=Trees [edit: {TREE}]")
        page.goto(f"{self.url}/tree.php")
        page.locator("tr.selectable", has_text=TREE).locator("td.checkbox").click()
        page.click("#drp_action-button")
        page.get_by_role("option", name="Publish", exact=True).click()
        page.click("#submit")
        page.get_by_role("button", name="Continue").click()
