"""Ordinary places where a secret travels, a file for each family. All are model-labelled, and all values are made up.

A family is a module with a list PLACEMENTS. `kit` says how to write one.
"""

import importlib
import pkgutil


def family_names():
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != "kit"]


def family(name):
    return importlib.import_module(f"{__name__}.{name}").PLACEMENTS


def all_placements():
    return [placement for name in family_names() for placement in family(name)]
