"""Create a server group in pgAdmin, then rename it."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import PyPI
from ..stacks import empty_folder, query_sqlite

PGADMIN = PyPI("pgadmin", "pgadmin4>=9,<10")
FIRST_NAME, NAME = "Printers", "Printers upstairs"
SETTINGS = """\
SERVER_MODE = True
DEFAULT_SERVER = "127.0.0.1"
DEFAULT_SERVER_PORT = {port}
DATA_DIR = "{folder}/data"
UPGRADE_CHECK_ENABLED = False
SHOW_GRAVATAR_IMAGE = False
MAX_LOGIN_ATTEMPTS = 0
"""


class PgAdmin(Flow):
    name = "pgadmin"
    app = "pgAdmin 4, version 9"
    port = 21230
    needs = (PGADMIN,)
    user = f"{USER}@example.com"
    target = Target("PUT", "/server_group/")
    typed = {"first name": FIRST_NAME, "name": NAME}

    def query(self, statement, *parameters):
        return query_sqlite(self.folder / "data/pgadmin4.db", statement, *parameters)

    def set_up(self):
        self.write("config_local.py", SETTINGS.format(folder=self.folder, port=self.port))

    def environment(self):
        return {"PYTHONPATH": str(self.folder), "PGADMIN_SETUP_EMAIL": self.user, "PGADMIN_SETUP_PASSWORD": PASSWORD}

    def commands(self):
        return [[PGADMIN.bin("pgadmin4")]]

    def drop_sessions(self):
        empty_folder(self.folder / "data/sessions")

    def reset(self):
        # Some old groups stay, under other names.
        self.query("insert into servergroup (user_id, name) values (1, 'Scanners')")
        self.query("update servergroup set name = 'Old ' || id where id > 1")
        self.last_old = self.query("select max(id) from servergroup")[0][0]
        # The tree shows only the rows that fit the window.
        self.query("delete from servergroup where id > 5 and id < ?", self.last_old)

    def done(self):
        return self.query("select name from servergroup where id > ?", self.last_old) == [(NAME,)]

    def bystanders(self):
        return self.query("select id, name from servergroup where id <= ? order by id", self.last_old)

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("[name=email]", self.user)
        page.fill("[name=password]", password)
        page.click("button[name=internal_button]")

    def act(self, page):
        page.locator(".file-label", has_text="Servers").click(button="right")
        page.get_by_role("menuitem", name="Create").hover()
        page.get_by_role("menuitem", name="Server Group...").click()
        page.fill("input[name=name]:visible", FIRST_NAME)
        page.click("button[data-test=Save]")
        page.locator(".file-label", has_text=FIRST_NAME).click(button="right")
        page.get_by_role("menuitem", name="Properties...").click()
        page.locator(f"input[name=name][value={FIRST_NAME}]:visible").fill(NAME)
        page.click("button[data-test=Save]")
