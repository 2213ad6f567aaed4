"""Runs a generated script against a server on loopback."""

import os
import subprocess
import sys


def run_script(path, port, **inputs):
    environment = {
        **os.environ,
        "HOSTS": f"*=http://127.0.0.1:{port}",
        **{f"INPUT_{k.upper()}": v for k, v in inputs.items()},
    }
    return subprocess.run([sys.executable, path], env=environment, capture_output=True, encoding="utf-8", check=False)
