"""Keeps our own processes from searching the installed packages for plugins of pydantic."""

import importlib
import sys
from types import ModuleType

_LOADER = "pydantic.plugin._loader"


class _NoPlugins(ModuleType):
    get_plugins = tuple

    def __getattr__(self, name: str) -> object:
        """A release that wants more of its loader gets the real one."""
        if name.startswith("__"):
            raise AttributeError(name)
        del sys.modules[_LOADER]
        return getattr(importlib.import_module(_LOADER), name)


def skip_pydantic_plugins() -> None:
    """Its own switch still imports all that the search needs, which is over a megabyte."""
    sys.modules.setdefault(_LOADER, _NoPlugins(_LOADER))
