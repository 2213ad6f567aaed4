"""Create a folder in JupyterLab, then rename it: the server chooses the first name, and it is ordinary words."""

import json

from ..flow import PASSWORD, Flow, Target
from ..needs import PyPI
from ..stacks import empty_folder

JUPYTER = PyPI("jupyter", "jupyterlab>=4,<5")
NEW_NAME = "reports"
HASH_PASSWORD = "import sys; from jupyter_server.auth import passwd; print(passwd(sys.argv[1]))"


class Jupyter(Flow):
    name = "jupyter"
    app = "JupyterLab 4"
    port = 21030
    needs = (JUPYTER,)
    target = Target("PATCH", "/api/contents/")
    typed = {"new name": NEW_NAME}
    secret_patterns = {"xsrf": r'name="_xsrf" value="([^"]+)"'}
    sources = {
        "header:x-xsrftoken": "cookie _xsrf set by GET /login",
        "cookie:username-127-0-0-1-21030": "Set-Cookie of POST /login",
        "path:Untitled Folder": "POST /api/contents json:path",
        "query:<ms>": "clock",
    }

    def set_up(self):
        self.root.mkdir()
        hashed = self.run(JUPYTER.bin("python"), "-c", HASH_PASSWORD, PASSWORD).strip()
        settings = {
            "PasswordIdentityProvider": {"hashed_password": hashed},
            "ServerApp": {"ip": "127.0.0.1", "port": self.port, "port_retries": 0, "root_dir": str(self.root)},
            "LabApp": {
                "news_url": None,
                "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
                "extension_manager": "readonly",
            },
        }
        self.write("settings.json", json.dumps(settings))

    @property
    def root(self):
        return self.folder / "root"

    def environment(self):
        return {
            "JUPYTER_RUNTIME_DIR": str(self.folder / "runtime"),
            "JUPYTERLAB_WORKSPACES_DIR": str(self.folder / "workspaces"),
        }

    def commands(self):
        return [[JUPYTER.bin("jupyter-lab"), f"--config={self.folder}/settings.json", "--allow-root", "--no-browser"]]

    def drop_sessions(self):
        empty_folder(self.folder / "runtime")

    def reset(self):
        empty_folder(self.root)
        empty_folder(self.folder / "workspaces")
        if not self.is_first_recording:
            # Somebody has taken the name that the first recording got.
            self.write("root/Untitled Folder/draft.txt", "Toner is low")

    def done(self):
        renamed = self.root / NEW_NAME
        return renamed.is_dir() and not any(renamed.iterdir())

    def bystanders(self):
        return sorted(path for path in self.root.rglob("*") if path.name not in (NEW_NAME, ".ipynb_checkpoints"))

    def log_in(self, page, password):
        page.goto(f"{self.url}/lab")
        page.fill("#password_input", password)
        page.click("#login_submit")

    def act(self, page):
        page.wait_for_selector(".jp-Launcher")
        page.wait_for_timeout(2000)
        page.click('[data-command="filebrowser:create-new-directory"]')
        page.fill(".jp-DirListing-editor", NEW_NAME)
        page.press(".jp-DirListing-editor", "Enter")
