"""What several apps are run on: PHP's own web server, MariaDB and SQLite."""

import shutil
import sqlite3
from contextlib import closing

from .needs import Apt
from .system import LOOPBACK, run

PHP = Apt("php-cli", "php-sqlite3", "php-mysql", "php-mbstring", "php-xml", "php-intl", "php-curl", "php-gd")
MARIADB = Apt("mariadb-server-core", "mariadb-client-core")


def php_server(flow, root, *arguments):
    """The command that serves a folder on the flow's port. Sessions are kept in the flow's folder."""
    settings = ["-d", "opcache.enable_cli=1", "-d", f"session.save_path={flow.folder / 'sessions'}"]
    return [
        "env",
        "PHP_CLI_SERVER_WORKERS=3",
        "php",
        *settings,
        "-S",
        f"{LOOPBACK}:{flow.port}",
        "-t",
        root,
        *arguments,
    ]


def drop_php_sessions(flow):
    empty_folder(flow.folder / "sessions")


def empty_folder(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)


def query_sqlite(database, statement, *parameters):
    with closing(sqlite3.connect(database, timeout=30, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


class MariaDB:
    """A server with its data in the flow's folder."""

    def __init__(self, flow, port):
        self.port = port
        self.socket = flow.folder / "mariadb.sock"
        self.options = ["--no-defaults", "--user=root", f"--datadir={flow.folder / 'mariadb'}"]

    def set_up(self):
        run("mariadb-install-db", *self.options, "--skip-test-db")

    def command(self):
        address = [f"--socket={self.socket}", f"--bind-address={LOOPBACK}", f"--port={self.port}"]
        return ["/usr/sbin/mariadbd", *self.options, *address, "--innodb-buffer-pool-size=32M"]

    def query(self, statements):
        """Returns the rows as lines, with tabs between the columns."""
        return run("mariadb", "--no-defaults", "--socket", self.socket, "-N", input=statements).splitlines()
