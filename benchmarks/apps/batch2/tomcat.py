"""Stop a web application in Tomcat's manager."""

import shutil
from xml.sax.saxutils import quoteattr

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt

HOME = "/usr/share/tomcat10"
APPLICATIONS = ("billing", "printing", "shop")
STOPPED = "/printing"
SERVER = """\
<Server port="-1">
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="{port}"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Realm className="org.apache.catalina.realm.MemoryRealm"/>
      <Host name="localhost" appBase="webapps" autoDeploy="false"/>
    </Engine>
  </Service>
</Server>
"""
USERS = f"""\
<tomcat-users>
  <user username="{USER}" password={quoteattr(PASSWORD)} roles="manager-gui"/>
  <user username="check" password="check" roles="manager-script"/>
</tomcat-users>
"""


class Tomcat(Flow):
    name = "tomcat"
    app = "Tomcat 10.1 (Java)"
    port = 23070
    needs = (Apt("tomcat10-admin", "tomcat10-user"),)
    target = Target("POST", "/manager/html/stop")

    def environment(self):
        return {"CATALINA_BASE": str(self.folder), "JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}

    def set_up(self):
        shutil.copytree(f"{HOME}/skel/conf", self.folder / "conf")
        shutil.copytree("/etc/tomcat10/Catalina", self.folder / "conf/Catalina")
        (self.folder / "temp").mkdir()
        self.write("conf/server.xml", SERVER.format(port=self.port))
        self.write("conf/tomcat-users.xml", USERS)
        for name in APPLICATIONS:
            self.write(f"webapps/{name}/index.html", name)

    def commands(self):
        return [[f"{HOME}/bin/catalina.sh", "run"]]

    def manager(self, command):
        return self.http("GET", f"/manager/text/{command}", auth=("check", "check")).text

    def states(self):
        rows = [line.split(":") for line in self.manager("list").splitlines() if line.startswith("/")]
        return {row[0]: row[1] for row in rows}

    def reset(self):
        for path, state in self.states().items():
            if state != "running":
                self.manager(f"start?path={path}")

    def done(self):
        return self.states().get(STOPPED) == "stopped"

    def bystanders(self):
        return {path: state for path, state in self.states().items() if path != STOPPED}

    def browser_options(self, password):
        return {"http_credentials": {"username": USER, "password": password}}

    def log_in(self, page, password):
        page.goto(f"{self.url}/manager/html")

    def act(self, page):
        row = page.locator("tr", has=page.get_by_role("link", name=STOPPED))
        row.get_by_role("button", name="Stop").click()
