"""Insert a row in Adminer, then edit it."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..servers import Servers
from ..stacks import MARIADB, PHP, MariaDB, drop_php_sessions, php_server

TITLE = "Printer is on fire"
REMARK = "Water is on its way"
DATABASE_PORT = 24021
CREATE = f"""\
create database office;
grant all on office.* to {USER}@localhost identified by '{PASSWORD}';
create table office.faults (id int primary key auto_increment, title varchar(80), remark varchar(80) not null);
"""


class Adminer(Flow):
    name = "adminer"
    app = "Adminer 4.8 (PHP)"
    port = 24020
    other_ports = (DATABASE_PORT,)
    needs = (PHP, MARIADB, Apt("adminer"))
    target = Target("POST", "edit=faults")
    typed = {"title": TITLE, "remark": REMARK}

    def __init__(self):
        super().__init__()
        self.database = MariaDB(self, DATABASE_PORT)

    def environment(self):
        # Adminer counts failed logins in the temporary folder.
        return {"TMPDIR": str(self.folder / "sessions")}

    def set_up(self):
        self.database.set_up()
        with Servers([self.database.command()], self.other_ports, self.folder / "app.log", {}):
            self.database.query(CREATE)

    def commands(self):
        socket = ["-d", f"mysqli.default_socket={self.database.socket}"]
        return [self.database.command(), php_server(self, "/usr/share/adminer", *socket)]

    def drop_sessions(self):
        drop_php_sessions(self)

    def query(self, statement):
        return self.database.query(f"use office; {statement}")

    def reset(self):
        self.query(f"update faults set title = 'Paper jam', remark = '' where title = '{TITLE}'")
        [self.last_old] = self.query("insert into faults values (null, 'Toner is low', ''); select last_insert_id()")

    def done(self):
        return self.query(f"select title, remark from faults where id > {self.last_old}") == [f"{TITLE}\t{REMARK}"]

    def bystanders(self):
        return self.query(f"select * from faults where id <= {self.last_old}")

    def log_in(self, page, password):
        page.goto(f"{self.url}/adminer/")
        page.fill("#username", USER)
        page.fill("[name='auth[password]']", password)
        page.get_by_role("button", name="Login").click()

    def act(self, page):
        page.get_by_role("link", name="office").click()
        page.click("#menu a.select")
        page.get_by_role("link", name="New item").click()
        page.fill("[name='fields[title]']", TITLE)
        page.get_by_role("button", name="Save", exact=True).click()
        page.locator("#table tr", has_text=TITLE).get_by_role("link", name="edit").click()
        page.fill("[name='fields[remark]']", REMARK)
        page.get_by_role("button", name="Save", exact=True).click()
