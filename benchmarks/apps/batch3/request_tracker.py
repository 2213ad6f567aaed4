"""Open a ticket in Request Tracker, then take it."""

import hashlib

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..stacks import empty_folder, query_sqlite
from ..system import LOOPBACK

SUBJECT = "Printer is on fire"
SETTINGS = """\
Set($rtname, 'example.test');
Set($Organization, 'example.test');
Set($WebDomain, '127.0.0.1');
Set($WebPort, {port});
Set($DatabaseType, 'SQLite');
Set($DatabaseName, '{folder}/rt.db');
Set($MailCommand, 'mbox');
Set($MessageBoxRichText, 0);
Set($LogToSyslog, undef);
Set(%GnuPG, Enable => 0);
$RT::VarPath = '{folder}';
$RT::MasonDataDir = '{folder}/mason';
$RT::MasonSessionDir = '{folder}/sessions';
1;
"""


class RequestTracker(Flow):
    name = "request-tracker"
    app = "Request Tracker 5.0 (Perl)"
    port = 24040
    needs = (Apt("dbconfig-no-thanks", "request-tracker5", "rt5-db-sqlite", "rt5-standalone"),)
    target = Target("GET", "Action=Take")
    typed = {"subject": SUBJECT}

    def environment(self):
        return {"RT_SITE_CONFIG": str(self.folder / "site.pm"), "RT_SITE_CONFIG_DIR": str(self.folder / "site.d")}

    def query(self, statement, *parameters):
        return query_sqlite(self.folder / "rt.db", statement, *parameters)

    def set_up(self):
        self.write("site.pm", SETTINGS.format(folder=self.folder, port=self.port))
        self.run("/usr/sbin/rt-setup-database-5", "--action", "init", "--dba-password", "")
        digest = hashlib.md5(PASSWORD.encode()).hexdigest()
        self.query("update Users set Name = ?, Password = ? where Name = 'root'", USER, digest)

    def commands(self):
        server = "/usr/share/request-tracker5/libexec/rt-server"
        return [[server, "--server", "Starlet", "--host", LOOPBACK, "--port", self.port, "--max-workers", 1]]

    def drop_sessions(self):
        empty_folder(self.folder / "sessions")

    def reset(self):
        ticket = {"Queue": "General", "Subject": "Toner is low"}
        self.last_old = int(self.http("POST", "/REST/2.0/ticket", json=ticket, auth=(USER, PASSWORD)).json()["id"])

    def done(self):
        owned = "select Subject, Users.Name from Tickets join Users on Users.id = Owner where Tickets.id > ?"
        return self.query(owned, self.last_old) == [(SUBJECT, USER)]

    def bystanders(self):
        return self.query("select id, Subject, Owner, Status from Tickets where id <= ?", self.last_old)

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("[name=user]", USER)
        page.fill("[name=pass]", password)
        page.press("[name=pass]", "Enter")

    def act(self, page):
        page.get_by_role("button", name="Create new ticket").click()
        page.fill("[name=Subject]", SUBJECT)
        page.click("[name=SubmitTicket]")
        page.hover("#page-actions")
        page.click("#page-actions-take")
