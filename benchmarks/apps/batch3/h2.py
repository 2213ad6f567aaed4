"""Run an SQL statement in H2's console."""

import re

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..system import LOOPBACK

TITLE = "Printer is on fire"
STATEMENT = f"insert into faults (title) values ('{TITLE}')"
DATABASE = "jdbc:h2:./office"
JAVA = ("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", "/usr/share/java/h2.jar")
CREATE = "create table faults (id int auto_increment primary key, title varchar(80))"


class H2(Flow):
    name = "h2"
    app = "H2 Console 2.1 (Java)"
    port = 24070
    needs = (Apt("libh2-java", "default-jre-headless"),)
    target = Target("POST", "/query.do")
    typed = {"statement": STATEMENT}

    def set_up(self):
        self.run(*JAVA, "org.h2.tools.Shell", "-url", DATABASE, "-user", USER, "-password", PASSWORD, "-sql", CREATE)

    def drop_sessions(self):
        # The console would otherwise remember the last user's name.
        self.write(".h2.server.properties", f"0=Office|org.h2.Driver|{DATABASE}|\n")

    def commands(self):
        options = ["-web", "-webPort", self.port, "-properties", self.folder]
        return [[*JAVA, f"-Dh2.bindAddress={LOOPBACK}", "org.h2.tools.Server", *options]]

    def prepare(self):
        self.session = re.search(r"jsessionid=\w+", self.http("GET", "/").text)[0]
        login = {"driver": "org.h2.Driver", "url": DATABASE, "user": USER, "password": PASSWORD}
        self.http("POST", f"/login.do?{self.session}", data=login)

    def query(self, statement):
        """Returns the cells of the result."""
        reply = self.http("POST", f"/query.do?{self.session}", data={"sql": statement})
        return re.findall("<td>([^<]*)</td>", reply.text)

    def reset(self):
        self.query("delete from faults; insert into faults (title) values ('Toner is low')")

    def done(self):
        return self.query("select title from faults order by id") == ["Toner is low", TITLE]

    def bystanders(self):
        return self.query(f"select * from faults where title != '{TITLE}'")

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("[name=user]", USER)
        page.fill("[name=password]", password)
        page.get_by_role("button", name="Connect", exact=True).click()

    def act(self, page):
        editor = page.frame_locator("[name=h2query]")
        editor.get_by_role("textbox").fill(STATEMENT)
        editor.get_by_role("button", name="Run", exact=True).click()
