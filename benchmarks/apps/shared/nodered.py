"""Add a tab in Node-RED and deploy: a document is read, changed and written back whole."""

import json
import time

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Npm
from ..system import wait_until

NODE_RED = Npm("node-red", "node-red@3")
HASH_PASSWORD = "console.log(require('bcryptjs').hashSync(process.argv[1], 8))"
OLD_TAB = "aa11"


class NodeRed(Flow):
    name = "nodered"
    app = "Node-RED 3.1"
    port = 21020
    needs = (NODE_RED,)
    target = Target("POST", "/flows")
    typed = {"flow": "a new tab"}
    secret_patterns = {"access_token": r'"access_token":"([^"]+)"'}
    sources = {
        "header:authorization": "POST /auth/token json:access_token",
        "json:rev": "GET /flows json:rev",
        "json:flows[].id": "made by the client",
    }

    def set_up(self):
        hashed = self.run("node", "-e", HASH_PASSWORD, PASSWORD, cwd=NODE_RED.folder).strip()
        settings = {
            "uiHost": "127.0.0.1",
            "uiPort": self.port,
            "flowFile": "flows.json",
            "adminAuth": {"type": "credentials", "users": [{"username": USER, "password": hashed, "permissions": "*"}]},
            "editorTheme": {"tours": False, "palette": {"catalogues": []}},
            "externalModules": {"palette": {"allowInstall": False}},
        }
        self.write("settings.js", f"module.exports = {json.dumps(settings)}")

    def commands(self):
        return [[NODE_RED.bin("node-red"), "--userDir", self.folder]]

    def drop_sessions(self):
        (self.folder / ".sessions.json").unlink(missing_ok=True)

    def prepare(self):
        wait_until(lambda: "Started flows" in (self.folder / "app.log").read_text(), 30)
        grant = {"client_id": "node-red-admin", "grant_type": "password", "scope": "*"}
        token = self.http("POST", "/auth/token", data={**grant, "username": USER, "password": PASSWORD}).json()
        self.headers = {"Authorization": f"Bearer {token['access_token']}"}

    def reset(self):
        # A colleague's edit, which the script must not revert.
        tab = {"id": OLD_TAB, "type": "tab", "label": "Main", "info": f"edited at {time.time()}"}
        self.http("POST", "/flows", json=[tab], headers=self.headers)

    def tabs(self):
        return self.http("GET", "/flows", headers=self.headers).json()

    def done(self):
        return [tab.get("label") for tab in self.tabs() if tab["id"] != OLD_TAB] == ["Flow 1"]

    def bystanders(self):
        return [(tab.get("label"), tab.get("info")) for tab in self.tabs() if tab["id"] == OLD_TAB]

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("#node-dialog-login-username", USER)
        page.fill("#node-dialog-login-password", password)
        page.click("#node-dialog-login-submit")

    def act(self, page):
        page.wait_for_selector('.red-ui-tab:has-text("Main")')
        page.wait_for_timeout(3000)
        page.evaluate("RED.actions.invoke('core:add-flow')")
        page.click("#red-ui-header-button-deploy:not(.disabled)")
