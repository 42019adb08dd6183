"""Users' own strategies and measures: registering them, and loading the code that defines them.

Code is loaded only from installed packages and from IAP_PLUGINS, both of which belong to whoever
starts the process. A name in a request or in the database is only ever looked up.
"""

import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TypeVar

from orchestrator.errors import IapError

GROUP = "iapctl.plugins"  # of entry points
Registered = TypeVar("Registered", bound=type)
_loaded: set[str] = set()


def is_built_in(defined: type) -> bool:
    return defined.__module__.startswith("orchestrator.")


def register(registry: dict[str, Registered], name: str, defined: Registered, what: str) -> None:
    """A user's class replaces an earlier one of its own module, as when a cell is run again."""
    earlier = registry.get(name, defined)
    if earlier is not defined and (is_built_in(earlier) or not _same_home(earlier, defined)):
        raise TypeError(
            f"There is already a {what} named {name!r}, in {earlier.__module__}. Choose another."
        )
    registry[name] = defined


def _same_home(one: type, other: type) -> bool:
    """A notebook or a script may also redefine what a plugin has, and the other way round."""
    return one.__module__ == other.__module__ or "__main__" in (one.__module__, other.__module__)


def load_plugins(files: Sequence[Path]) -> None:
    """Import each installed plugin and each of these files, once for the process."""
    if GROUP not in _loaded:
        from importlib.metadata import entry_points

        for point in entry_points(group=GROUP):
            remedy = f"Repair or uninstall the package {point.dist.name if point.dist else ''}"
            _load(point.value, partial(import_module, point.module), remedy)
        _loaded.add(GROUP)
    for path in files:
        _load(str(path), partial(_run_file, path), "Repair it, or take it out of IAP_PLUGINS")


def _load(name: str, run: Callable[[], object], remedy: str) -> None:
    if name in _loaded:
        return
    _loaded.add(name)  # Now, because a plugin may itself connect to a lab.
    try:
        run()
    except Exception as error:
        _loaded.discard(name)
        raise IapError(
            f"The plugin {name} cannot be loaded: {located(error)}. {remedy}."
        ) from error


def _run_file(path: Path) -> None:
    """Under its own name if that is free, so that `import NAME` does not run it a second time."""
    known = sys.modules.get(path.stem)
    if known and Path(getattr(known, "__file__", None) or "").resolve() == path:
        return
    name = f"{path.stem}_plugin{len(_loaded)}" if known else path.stem
    spec = spec_from_file_location(name, path)
    if not (spec and spec.loader):
        raise ImportError("it is not a Python file, whose name ends in .py")
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def located(error: Exception) -> str:
    """An error of a user's code, with the innermost line that is neither ours nor a library's."""
    root = Path(__file__).parents[1]
    ours = (*(str(root / one) for one in ("orchestrator", "iapctl")), sys.prefix, sys.base_prefix)
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if not one.filename.startswith((*ours, "<frozen"))]
    place = f" (line {own[-1].lineno} of {Path(own[-1].filename).name})" if own else ""
    return f"{type(error).__name__}: {str(error).rstrip('.')}{place}"
