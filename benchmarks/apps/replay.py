"""Has capsift write a script from one recording, runs it unedited on the restarted app, and judges it."""

import base64
import json
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from .flow import WRONG_PASSWORD
from .languages import LANGUAGES
from .servers import running
from .system import APPS_HOME, wait_until
from .truth import read_truth

SCRIPT_SECONDS = 400
EFFECT_SECONDS = 4
# The start of a password has only characters that no URL or JSON encoding changes.
PASSWORD_START = 11
NAMES_A_PASSWORD = re.compile("PASS|PWD|SECRET")
NAMES_A_USER = re.compile("USER|ACCOUNT|LOGIN|MAIL|KEY_?ID|ACCESS_KEY$")


@dataclass
class Result:
    missed: list[str]
    caveats: list[str] = field(default_factory=list)
    log: Path | None = None


def asks_for_user(name):
    return bool(NAMES_A_USER.search(name)) and not NAMES_A_PASSWORD.search(name)


def asks_only_for_credentials(flow, required):
    if not flow.password:
        return not required
    users = [name for name in required if asks_for_user(name)]
    return len(users) <= 1 and len(required) - len(users) <= 1


def holds_password(text, truth):
    login = truth["user_inputs"]
    if "password" not in login:
        return False
    basic = base64.b64encode(f"{login['username']}:{login['password']}".encode()).decode()
    return login["password"][:PASSWORD_START] in text or basic in text


def run_logged(command, log, **options):
    """Returns the finished process, or None if it ran out of time."""
    words = [str(word) for word in command]
    with log.open("a") as file:
        try:
            finished = subprocess.run(
                words, stdin=subprocess.DEVNULL, capture_output=True, timeout=SCRIPT_SECONDS, check=False, **options
            )
        except subprocess.TimeoutExpired:
            file.write(f"--- {words[0]} was stopped after {SCRIPT_SECONDS} s\n")
            return None
        output = (finished.stdout + finished.stderr).decode(errors="replace")
        file.write(f"{output}--- {Path(words[0]).name} exited {finished.returncode}\n\n")
        return finished


def generate(har, index, language, script, log):
    """Returns the data of capsift's reply, or None if it wrote no script."""
    command = [sys.executable, "-m", "capsift", "generate-script", har, index, "--language", language]
    finished = run_logged([*command, "--path", script, "--overwrite", "--json"], log)
    if not finished or finished.returncode or not script.exists():
        return None
    return json.loads(finished.stdout)["data"]


def replay(flow, recording, language, is_new_app):
    runner = LANGUAGES[language]
    runner.tool.install()
    folder = APPS_HOME / "scripts" / flow.name
    folder.mkdir(parents=True, exist_ok=True)
    script, log = folder / runner.file_name, folder / f"{language}.log"
    script.unlink(missing_ok=True)
    log.unlink(missing_ok=True)

    truth = read_truth(recording)
    reply = generate(recording / "session.har", truth["target"]["index"], language, script, log)
    if reply is None:
        return Result(["is written"], log=log)
    required = [name for name, need in reply["environment"].items() if need.startswith("required")]

    def run_script(password):
        inputs = {name: flow.user if asks_for_user(name) else password or "" for name in required}
        command, environment = runner.command(script, inputs)
        finished = run_logged(command, log, env=environment, cwd=folder)
        return finished.returncode if finished else None

    with running(flow):
        if is_new_app:
            flow.reset()  # or it would give out the very ids that the recording has
        checks = check_runs(flow, run_script)
    checks["holds no password"] = not holds_password(script.read_text(), truth)
    checks["asks only for credentials"] = asks_only_for_credentials(flow, required)
    missed = [name for name, holds in checks.items() if not holds]
    return Result(missed, reply.get("caveats") or [], log)


def check_runs(flow, run_script):
    flow.reset()
    was_done, bystanders = flow.done(), flow.bystanders()
    checks = {"exits 0": run_script(flow.password) == 0}
    checks["does the action"] = not was_done and wait_until(flow.done, EFFECT_SECONDS)
    checks["changes nothing else"] = flow.bystanders() == bystanders
    if flow.password and flow.checks_password:
        flow.reset()  # so that the password is the only reason to fail
        checks["fails on a wrong password"] = run_script(WRONG_PASSWORD) not in (0, None) and not flow.done()
    return checks
