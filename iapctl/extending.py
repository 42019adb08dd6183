"""Adding a strategy of your own."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, dataclass_transform

from orchestrator.errors import IapError
from orchestrator.plugins import register
from orchestrator.selection import BASELINES
from orchestrator.selection.registry import REGISTERED
from orchestrator.selection.rules import KINDS, Rule

Own = TypeVar("Own", bound=type[Rule])


@dataclass_transform(frozen_default=True)
def strategy(name: str, reads: str | Collection[str] = ()) -> Callable[[Own], Own]:
    """Return a decorator that registers a subclass of `Rule` as the strategy `name`.

    `reads` names the measures and scores that the strategy needs. The class becomes a frozen
    dataclass. Its annotated attributes are its parameters, which a class method `fit` may set from
    labelled questions. docs/extending.md has an example.
    """
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.+-]{0,99}", name)):
        raise IapError(
            f"{name!r} cannot name a strategy. Use up to 100 letters, digits and _ . + -, as in "
            '@iapctl.strategy("my-vote").'
        )
    if name.startswith("prompt-") or name in (*BASELINES, "prompts"):
        raise IapError(f"Reports already have a row named like {name!r}. Choose another name.")

    def decorate(defined: Own) -> Own:
        if not (isinstance(defined, type) and issubclass(defined, Rule)):
            raise IapError(f"The strategy {name} must be a subclass of iapctl.Rule.")
        own: Any = defined
        # The kind tells its rules from all others in a stored calibration.
        kind = f"plugin:{name}"
        own.__annotations__["kind"] = Literal[kind]
        own.name, own.kind = name, field(default=kind, kw_only=True)
        own.reads = (*own.reads, *([reads] if isinstance(reads, str) else reads))
        dataclass(frozen=True)(own)
        try:
            register(REGISTERED, name, own, "strategy")
        except TypeError as error:
            raise IapError(str(error)) from None
        KINDS[kind] = own
        return defined

    return decorate
