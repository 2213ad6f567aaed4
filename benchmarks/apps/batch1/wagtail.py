"""Save a new page as a draft in Wagtail, then change its title and publish it."""

import re

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import PyPI
from ..stacks import query_sqlite

WAGTAIL = PyPI("wagtail", "wagtail>=7,<8")
DRAFT_TITLE, TITLE = "Printer news", "Printer is on fire"
SETTINGS = """\
WAGTAIL_ENABLE_UPDATE_CHECK = False
WAGTAIL_GRAVATAR_PROVIDER_URL = None
"""
ADD_OLD_PAGE = """\
from home.models import HomePage
HomePage.objects.first().add_child(instance=HomePage(title="Toner is low", live=False))
"""


class Wagtail(Flow):
    name = "wagtail"
    app = "Wagtail 7"
    port = 21200
    needs = (WAGTAIL,)
    target = Target("POST", r"/pages/\d+/edit/", "action-publish")
    typed = {"draft title": DRAFT_TITLE, "title": TITLE}
    secret_patterns = {"csrf": r'name="csrfmiddlewaretoken" value="([^"]+)"'}

    def manage(self, *arguments):
        return [WAGTAIL.bin("python"), "manage.py", *arguments]

    def query(self, statement, *parameters):
        return query_sqlite(self.folder / "db.sqlite3", statement, *parameters)

    def environment(self):
        return {"DJANGO_SUPERUSER_PASSWORD": PASSWORD}

    def set_up(self):
        self.run(WAGTAIL.bin("wagtail"), "start", "news", ".")
        self.write("news/settings/local.py", SETTINGS)
        self.run(*self.manage("migrate"))
        self.run(*self.manage("createsuperuser", "--noinput", "--username", USER, "--email", "m@example.test"))
        self.run(*self.manage("shell", "-c", ADD_OLD_PAGE))

    def commands(self):
        return [self.manage("runserver", "--noreload", "--skip-checks", f"127.0.0.1:{self.port}")]

    def drop_sessions(self):
        self.query("delete from django_session")

    def reset(self):
        # Old pages stay, as drafts under other addresses.
        self.query("update wagtailcore_page set slug = 'old-' || id, live = 0 where depth > 2")
        self.last_old = self.query("select max(id) from wagtailcore_page")[0][0]

    def done(self):
        return self.query("select title, live from wagtailcore_page where id > ?", self.last_old) == [(TITLE, 1)]

    def bystanders(self):
        return self.query("select title, live, latest_revision_id from wagtailcore_page where id <= ?", self.last_old)

    def log_in(self, page, password):
        page.goto(f"{self.url}/admin/")
        page.fill("#id_username", USER)
        page.fill("#id_password", password)
        page.press("#id_password", "Enter")

    def act(self, page):
        page.goto(f"{self.url}/admin/pages/3/")
        page.locator("a[href$='/3/add_subpage/']:visible").first.click()
        page.wait_for_load_state()
        page.fill("#id_title", DRAFT_TITLE)
        page.press("#id_title", "Tab")
        # The page derives the required slug from the title, a moment after the typing has stopped.
        page.wait_for_function("document.querySelector('#id_slug').value")
        page.click("button.action-save")
        page.wait_for_url(re.compile(r"/pages/\d+/edit/"))
        page.fill("#id_title", TITLE)
        page.click("footer .w-dropdown__toggle")
        page.click("button[name=action-publish]")
