"""The commands that add capsift to the settings of MCP clients, and check the installation."""

from .clients_and_config import clients, config
from .doctor import doctor
from .install import install, uninstall, update

COMMANDS = [install, update, uninstall, clients, config, doctor]
