"""Runs a k6 script or a Postman collection with the real tool. A test skips where that is not on PATH."""

import os
import shutil
import subprocess

import pytest


def run_tool(language, path, **variables):
    name = "k6" if language == "k6" else "newman"
    tool = shutil.which(name)
    if not tool:
        pytest.skip(f"needs {name}")
    command = [tool, "run", path]
    if language == "k6":
        command += ["--no-usage-report", "--address=", "--quiet"]
    for key, value in variables.items():
        command += ["--env" if language == "k6" else "--env-var", f"{key}={value}"]
    environment = {**os.environ, "no_proxy": "*", "NO_PROXY": "*"}
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False
    )
