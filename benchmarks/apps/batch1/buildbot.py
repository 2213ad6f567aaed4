"""Force a build in Buildbot, with a reason."""

import json

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import PyPI
from ..stacks import query_sqlite
from ..system import wait_until

BUILDBOT = PyPI("buildbot", "buildbot>=4,<5", "buildbot-www>=4,<5", "buildbot-worker>=4,<5")
REASON = "Printer is on fire"
SETTINGS = """\
from buildbot.plugins import schedulers, util, worker

builders = ["docs", "firmware"]
BuildmasterConfig = {{
    "buildbotNetUsageData": None,
    "buildbotURL": "{url}/",
    "protocols": {{"null": {{}}}},
    "workers": [worker.LocalWorker("local")],
    "builders": [util.BuilderConfig(name=name, workername="local", factory=util.BuildFactory()) for name in builders],
    "schedulers": [schedulers.ForceScheduler(name="force", builderNames=builders)],
    "www": {{
        "port": "tcp:{port}:interface=127.0.0.1",
        "avatar_methods": [],
        "auth": util.UserPasswordAuth({{"{user}": "{password}"}}),
        "authz": util.Authz(
            allowRules=[util.AnyControlEndpointMatcher(role="admins")],
            roleMatchers=[util.RolesFromUsername(roles=["admins"], usernames=["{user}"])],
        ),
    }},
}}
"""
REQUESTS = """\
select builders.name, property_value from buildrequests
join builders on builders.id = builderid
join buildset_properties using (buildsetid)
where buildrequests.id > ? and property_name = 'reason'
"""


class Buildbot(Flow):
    name = "buildbot"
    app = "Buildbot 4"
    port = 21240
    needs = (BUILDBOT,)
    target = Target("POST", "/forceschedulers/")
    typed = {"reason": REASON}

    def query(self, statement, *parameters):
        return query_sqlite(self.folder / "state.sqlite", statement, *parameters)

    def set_up(self):
        self.run(BUILDBOT.bin("buildbot"), "create-master", ".")
        self.write("master.cfg", SETTINGS.format(url=self.url, port=self.port, user=USER, password=PASSWORD))

    def commands(self):
        return [[BUILDBOT.bin("buildbot"), "start", "--nodaemon", "."]]

    def drop_sessions(self):
        self.query("delete from object_state where name = 'session_secret'")
        (self.folder / "twistd.pid").unlink(missing_ok=True)

    def prepare(self):
        wait_until(lambda: self.http("GET", "/api/v2/forceschedulers").json()["forceschedulers"], 60)

    def reset(self):
        self.last_old = self.query("select coalesce(max(id), 0) from buildrequests")[0][0]

    def new_requests(self):
        return [(builder, json.loads(reason)[0]) for builder, reason in self.query(REQUESTS, self.last_old)]

    def done(self):
        return self.new_requests() == [("firmware", REASON)]

    def bystanders(self):
        return [request for request in self.new_requests() if request[0] != "firmware"]

    def browser_options(self, password):
        return {"http_credentials": {"username": USER, "password": password}}

    def log_in(self, page, password):
        page.goto(self.url)
        page.get_by_text("Anonymous").click()
        page.get_by_text("Login").click()

    def act(self, page):
        page.goto(f"{self.url}/#/builders")
        page.get_by_role("link", name="firmware", exact=True).click()
        page.get_by_role("button", name="force").click()
        page.fill("input[data-bb-test-id=force-field-reason]", REASON)
        page.get_by_role("button", name="Start build").click()
