"""Open a ticket in Fossil, then mark it as fixed."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..stacks import query_sqlite
from ..system import LOOPBACK

TITLE = "Printer is on fire"
DESCRIPTION = "Please send water."
REMARK = "Water is on its way"
REPOSITORY = "tools.fossil"


class Fossil(Flow):
    name = "fossil"
    app = "Fossil 2.21 (C)"
    port = 23040
    needs = (Apt("fossil"),)
    target = Target("POST", "/tktedit")
    typed = {"title": TITLE, "description": DESCRIPTION, "remark": REMARK}

    def environment(self):
        return {"USER": USER, "FOSSIL_HOME": str(self.folder)}

    def query(self, statement, *parameters):
        return query_sqlite(self.folder / REPOSITORY, statement, *parameters)

    def set_up(self):
        self.run("fossil", "init", "--admin-user", USER, REPOSITORY)
        self.run("fossil", "user", "password", USER, PASSWORD, "-R", REPOSITORY)

    def commands(self):
        return [["fossil", "server", "--nojail", "--port", f"{LOOPBACK}:{self.port}", REPOSITORY]]

    def drop_sessions(self):
        self.query("update user set cookie = null, cexpire = null")

    def reset(self):
        self.run("fossil", "ticket", "add", "title", "Toner is low", "status", "Open", "-R", REPOSITORY)
        [(self.last_old,)] = self.query("select max(tkt_id) from ticket")

    def done(self):
        tickets = self.query("select title, status from ticket where tkt_id > ?", self.last_old)
        comments = self.query("select icomment from ticketchng where tkt_id > ? order by tkt_mtime", self.last_old)
        return tickets == [(TITLE, "Fixed")] and comments == [(DESCRIPTION,), (REMARK,)]

    def bystanders(self):
        return self.query("select * from ticket where tkt_id <= ?", self.last_old)

    def log_in(self, page, password):
        page.goto(f"{self.url}/login")
        page.fill("#u", USER)
        page.fill("#p", password)
        page.click("[name=in]")

    def act(self, page):
        page.goto(f"{self.url}/tktnew")
        page.fill("[name=title]", TITLE)
        page.fill("[name=icomment]", DESCRIPTION)
        page.click("[name=preview]")
        page.click("[name=submit]")
        page.get_by_role("link", name="Edit", exact=True).click()
        page.select_option("[name=status]", "Fixed")
        page.fill("[name=icomment]", REMARK)
        page.click("[name=preview]")
        page.click("[name=submit]")
