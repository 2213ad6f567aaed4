"""Write a page in Gitit, then edit it."""

import uuid

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..servers import Servers
from ..system import LOOPBACK

PAGE = "Printer"
FIRST_TEXT = "The printer is on fire."
SECOND_TEXT = "Water is on its way."
SETTINGS = """\
address: {address}
port: {port}
math: raw
"""


class Gitit(Flow):
    name = "gitit"
    app = "Gitit 0.15 (Haskell)"
    port = 24060
    needs = (Apt("gitit", "git"),)
    target = Target("POST", f"/{PAGE}$")
    typed = {"page": PAGE, "first text": FIRST_TEXT, "second text": SECOND_TEXT}

    def environment(self):
        return {"HOME": str(self.folder)}

    def git(self, *arguments):
        return self.run("git", "-C", "wikidata", *arguments)

    def set_up(self):
        self.write("gitit.conf", SETTINGS.format(address=LOOPBACK, port=self.port))
        self.write(".gitconfig", "[user]\nname = Wiki\nemail = wiki@example.test\n")
        account = {"username": USER, "email": "m@example.test", "password": PASSWORD, "password2": PASSWORD}
        with Servers(self.commands(), (self.port,), self.folder / "app.log", self.environment()):
            self.http("POST", "/_register", data=account)

    def commands(self):
        return [["gitit", "-f", "gitit.conf"]]

    def reset(self):
        self.git("rm", "--ignore-unmatch", f"{PAGE}.page")
        self.git("commit", "--allow-empty", "-m", f"Tidy up {uuid.uuid4()}")
        self.last_old = self.git("rev-parse", "HEAD").strip()

    def done(self):
        authors = self.git("log", "--format=%an", f"{self.last_old}..HEAD").split()
        return authors == [USER, USER] and self.git("show", f"HEAD:{PAGE}.page").strip() == SECOND_TEXT

    def bystanders(self):
        return [line for line in self.git("ls-tree", "-r", "HEAD").splitlines() if not line.endswith(f"\t{PAGE}.page")]

    def log_in(self, page, password):
        page.goto(f"{self.url}/_login")
        page.fill("#username", USER)
        page.fill("#password", password)
        page.press("#password", "Enter")

    def save(self, page, text, summary):
        page.fill("#editedText", text)
        page.fill("#logMsg", summary)
        page.click("#update")

    def act(self, page):
        page.goto(f"{self.url}/_edit/{PAGE}")
        self.save(page, FIRST_TEXT, "Report the fire")
        page.get_by_role("link", name="edit", exact=True).click()
        self.save(page, SECOND_TEXT, "Send help")
