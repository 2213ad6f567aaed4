"""Create a calendar in Radicale's web interface, then rename it."""

import json

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import PyPI

RADICALE = PyPI("radicale", "radicale>=3.5,<4")
FIRST_NAME, NAME = "Repairs", "Printer repairs"
OLD_CALENDAR = "holidays"
SETTINGS = """\
[server]
hosts = 127.0.0.1:{port}
[auth]
type = htpasswd
htpasswd_filename = {folder}/users
htpasswd_encryption = plain
delay = 0.1
[storage]
filesystem_folder = {folder}/data
"""


class Radicale(Flow):
    name = "radicale"
    app = "Radicale 3"
    port = 21220
    needs = (RADICALE,)
    target = Target("PROPPATCH", f"/{USER}/")
    typed = {"first name": FIRST_NAME, "name": NAME}

    @property
    def home(self):
        return self.folder / "data/collection-root" / USER

    def set_up(self):
        self.write("users", f"{USER}:{PASSWORD}\n")
        self.write("radicale.conf", SETTINGS.format(folder=self.folder, port=self.port))

    def commands(self):
        return [[RADICALE.bin("radicale"), "--config", "radicale.conf"]]

    def reset(self):
        # Old calendars stay, under another name.
        self.old = {OLD_CALENDAR, *self.calendars()}
        properties = {"tag": "VCALENDAR", "D:displayname": "Holidays"}
        for name in self.old:
            self.write(self.home / name / ".Radicale.props", json.dumps(properties))

    def calendars(self):
        return {path.parent.name: json.loads(path.read_text()) for path in self.home.glob("*/.Radicale.props")}

    def done(self):
        new = [calendar for name, calendar in self.calendars().items() if name not in self.old]
        return [calendar.get("D:displayname") for calendar in new] == [NAME]

    def bystanders(self):
        return {name: calendar for name, calendar in self.calendars().items() if name in self.old}

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("input[data-name=user]", USER)
        page.fill("[data-name=password]", password)
        page.press("[data-name=password]", "Enter")

    def act(self, page):
        page.click("[data-name=new]:visible")
        page.select_option("[data-name=type]:visible", "CALENDAR")
        page.fill("[data-name=displayname]:visible", FIRST_NAME)
        page.click("[data-name=submit]:visible")
        calendar = page.locator("article:visible", has_text=FIRST_NAME)
        calendar.hover()
        calendar.locator("[data-name=edit]").click()
        page.fill("[data-name=displayname]:visible", NAME)
        page.click("[data-name=submit]:visible")
