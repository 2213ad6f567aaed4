"""Log in by OpenID Connect with consent and PKCE, then call an API. The login and the consent give no value."""

import shutil
from pathlib import Path

from ..flow import USER, Flow, Target
from ..needs import Npm

PROVIDER = Npm("oidc-provider", "oidc-provider@8")
TEXT = "Printer is on fire"


class Oidc(Flow):
    name = "oidc"
    app = "oidc-provider 8, with a small client page"
    port = 21110
    needs = (PROVIDER,)
    checks_password = False  # the provider's development login takes any
    target = Target("POST", "/api/notes")
    typed = {"text": TEXT}
    secret_patterns = {
        "access_token": r'"access_token":"([^"]+)"',
        "code": r"[?&]code=([\w-]+)",
        "verifier": r"code_verifier=([\w-]+)",
    }
    sources = {
        "header:authorization": "POST /token json:access_token",
        "form:code": "Location of the last GET /auth/<uid>, after POST /interaction/<uid> for login and for consent",
    }

    def set_up(self):
        shutil.copytree(Path(__file__).with_name("oidc_site"), self.folder, dirs_exist_ok=True)
        (self.folder / "node_modules").symlink_to(PROVIDER.folder / "node_modules")

    def commands(self):
        return [["node", "server.mjs", self.port]]

    def reset(self):
        self.write("note.txt", "")

    def done(self):
        return (self.folder / "note.txt").read_text() == TEXT

    def log_in(self, page, password):
        page.goto(f"{self.url}/app", wait_until="commit")
        page.fill("[name=login]", USER)
        page.fill("[name=password]", password)
        page.click("button[type=submit]")

    def act(self, page):
        page.click('button:has-text("Continue")')
        page.wait_for_selector("#ok")
