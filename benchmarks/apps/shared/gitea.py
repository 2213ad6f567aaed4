"""Open an issue in Gitea: a CSRF token and a multipart form."""

import re

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt, Conda
from ..stacks import query_sqlite

GITEA = Conda("gitea", "gitea=1.25")
ISSUES = f"/repos/{USER}/tools/issues"
TITLE = "Printer is on fire"
SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[session]
PROVIDER = memory
"""


class Gitea(Flow):
    name = "gitea"
    app = "Gitea 1.25"
    port = 21010
    needs = (Apt("git"), GITEA)
    target = Target("POST", "/issues/new")
    typed = {"title": TITLE, "repo": "tools"}
    secret_patterns = {"csrf": r'name="_csrf" value="([^"]+)"'}
    sources = {
        "cookie:i_like_gitea": "Set-Cookie of POST /user/login",
        "form:_csrf": "hidden input of GET .../issues/new",
    }

    def gitea(self, *arguments):
        return [GITEA.bin("gitea"), "--config", self.folder / "app.ini", *arguments]

    def api(self, method, path, **options):
        return self.http(method, f"/api/v1{path}", auth=(USER, PASSWORD), **options)

    def set_up(self):
        self.write("app.ini", SETTINGS.format(folder=self.folder, port=self.port, url=self.url))
        self.run(*self.gitea("migrate"))
        account = ["--username", USER, "--password", PASSWORD, "--email", "m@example.test"]
        self.run(*self.gitea("admin", "user", "create", *account, "--must-change-password=false"))

    def commands(self):
        return [self.gitea("web")]

    def prepare(self):
        if not self.api("GET", "/user/repos").json():
            self.api("POST", "/user/repos", json={"name": "tools"})

    def reset(self):
        # Old issues stay, as in real life.
        self.last_old = self.api("POST", ISSUES, json={"title": "Toner is low"}).json()["number"]

    def issues(self):
        return query_sqlite(self.folder / "gitea.db", 'select "index", name, num_comments from issue order by 1')

    def new_issues(self):
        return [(title, comments) for number, title, comments in self.issues() if number > self.last_old]

    def done(self):
        return self.new_issues() == [(TITLE, 0)]

    def bystanders(self):
        return [issue for issue in self.issues() if issue[0] <= self.last_old]

    def log_in(self, page, password):
        page.goto(f"{self.url}/user/login")
        page.fill("#user_name", USER)
        page.fill("#password", password)
        page.press("#password", "Enter")

    def act(self, page):
        page.goto(f"{self.url}/{USER}/tools/issues/new")
        page.fill("#issue_title", TITLE)
        page.fill("textarea[name=content]", "Please send water.")
        page.click('#new-issue button.primary:has-text("Create Issue")')
        page.wait_for_url(re.compile(r"issues/\d+"))
