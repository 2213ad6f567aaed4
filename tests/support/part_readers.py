"""Readers for jobs of the worker pool. They lie in a module that a worker process can import."""

import os
import time


class NotingItsProcess:
    """Gives each part's number and the process that read it. A worker dies at the part `fatal_part`."""

    def __init__(self, parent_pid, fatal_part=None):
        self._is_worker = os.getpid() != parent_pid
        self._fatal_part = fatal_part

    def __call__(self, number):
        if self._is_worker and number == self._fatal_part:
            os._exit(3)
        return number, os.getpid()


class Endless:
    def __call__(self, _number):
        time.sleep(3600)
