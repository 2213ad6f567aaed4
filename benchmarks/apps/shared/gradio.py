"""Submit a text to a Gradio app: the client makes up a random id."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import PyPI
from ..system import wait_until

GRADIO = PyPI("gradio")
TEXT = "Printer is on fire"
APP = """\
import pathlib, sys
import gradio

def save(text):
    pathlib.Path("note.txt").write_text(text)
    return "saved"

port, user, password = sys.argv[1:]
interface = gradio.Interface(save, "text", "text", flagging_mode="never", analytics_enabled=False)
interface.launch(server_name="127.0.0.1", server_port=int(port), auth=(user, password), quiet=True,
                 prevent_thread_lock=True)
pathlib.Path("ready").touch()
interface.block_thread()
"""


class Gradio(Flow):
    name = "gradio"
    app = "Gradio, with a login"
    port = 21190
    needs = (GRADIO,)
    target = Target("POST", "queue/join")
    typed = {"data[0]": TEXT}
    sources = {
        "cookie:access-token-unsecure-<random per start>": "Set-Cookie of POST /login",
        "json:session_hash": "made by the client",
    }

    def set_up(self):
        self.write("site_app.py", APP)

    def environment(self):
        return {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}

    def commands(self):
        return [[GRADIO.bin("python"), "site_app.py", self.port, USER, PASSWORD]]

    def prepare(self):
        # The port opens before the queue runs.
        ready = self.folder / "ready"
        wait_until(ready.exists, 60)
        ready.unlink()

    def reset(self):
        self.write("note.txt", "")

    def done(self):
        return (self.folder / "note.txt").read_text() == TEXT

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("input[type=text]", USER)
        page.fill("input[type=password]", password)
        page.click('button:has-text("Login")')

    def act(self, page):
        page.wait_for_selector('button:has-text("Submit")')
        page.locator("textarea, input[data-testid=textbox]").first.fill(TEXT)
        page.click('button:has-text("Submit")')
