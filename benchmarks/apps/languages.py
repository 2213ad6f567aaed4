"""How a user runs a script of each language. Each runner gives a command and its environment."""

import os

from .needs import BASE_PYTHON, UV, Conda, Npm
from .system import app_environment


class Python:
    file_name = "script.py"
    tool = UV

    def command(self, script, inputs):
        command = [UV.bin("uv"), "run", "-q", "--no-project", "--python", BASE_PYTHON, "--script", script]
        # uv needs the user's settings to reach PyPI. The script must not see capsift's source or other inputs.
        environment = {}
        for name, value in UV.environment().items():
            if name not in ("PYTHONPATH", "VIRTUAL_ENV", "HOSTS") and not name.startswith("INPUT_"):
                environment[name] = value
        direct = ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy")]))
        return command, environment | {"no_proxy": direct, "NO_PROXY": direct} | inputs


class K6:
    file_name = "script.js"
    tool = Conda("k6")

    def command(self, script, inputs):
        command = [self.tool.bin("k6"), "run", "--no-usage-report", "--iterations", "1", "--vus", "1", script]
        # An empty address turns off k6's own REST server, whose port two runs would share.
        return [*command, "--address="], app_environment() | inputs


class Postman:
    file_name = "collection.json"
    tool = Npm("newman")

    def command(self, script, inputs):
        command = [self.tool.bin("newman"), "run", script]
        for name, value in inputs.items():
            command += ["--env-var", f"{name}={value}"]
        return command, app_environment()


LANGUAGES = {"python": Python(), "k6": K6(), "postman": Postman()}
