"""File a ticket in Trac, then resolve it with a comment."""

import base64
import hashlib
import re

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import PyPI
from ..stacks import query_sqlite

TRAC = PyPI("trac", "trac==1.6", "setuptools<80")
SUMMARY, COMMENT = "Printer is on fire", "Water is on its way"


class Trac(Flow):
    name = "trac"
    app = "Trac 1.6"
    port = 21210
    needs = (TRAC,)
    target = Target("POST", r"/ticket/\d+", "submit=Submit")
    typed = {"summary": SUMMARY, "comment": COMMENT}
    secret_patterns = {"form token": r'name="__FORM_TOKEN" value="(\w+)"'}

    def query(self, statement, *parameters):
        return query_sqlite(self.folder / "project/db/trac.db", statement, *parameters)

    def set_up(self):
        self.run(TRAC.bin("trac-admin"), "project", "initenv", "Tools", "sqlite:db/trac.db")
        hashed = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
        self.write("users", f"{USER}:{{SHA}}{hashed}\n")

    def commands(self):
        address = ["--hostname", "127.0.0.1", "--port", self.port]
        return [[TRAC.bin("tracd"), "--single-env", *address, "--basic-auth", "*,users,Tools", "project"]]

    def drop_sessions(self):
        self.query("delete from auth_cookie")

    def reset(self):
        columns = "summary, status, reporter, type, time, changetime"
        self.query(f"insert into ticket ({columns}) values ('Toner is low', 'new', 'spade', 'defect', 1, 1)")
        self.last_old = self.query("select max(id) from ticket")[0][0]

    def done(self):
        tickets = self.query("select summary, resolution, reporter from ticket where id > ?", self.last_old)
        comments = self.query("select 1 from ticket_change where ticket > ? and newvalue = ?", self.last_old, COMMENT)
        return tickets == [(SUMMARY, "fixed", USER)] and len(comments) == 1

    def bystanders(self):
        return self.query("select id, status, changetime from ticket where id <= ?", self.last_old)

    def browser_options(self, password):
        return {"http_credentials": {"username": USER, "password": password}}

    def log_in(self, page, password):
        page.goto(self.url)
        page.click("#metanav a:has-text('Login')")

    def act(self, page):
        page.click("#mainnav a:has-text('New Ticket')")
        page.fill("#field-summary", SUMMARY)
        page.click("input[name=submit]")
        page.wait_for_url(re.compile(r"/ticket/\d+"))
        page.fill("#comment", COMMENT)
        if not page.is_visible("#action_resolve"):
            page.click("a:has-text('Modify Ticket')")
        page.check("#action_resolve")
        page.click("#propertyform input[name=submit]")
