"""Declaring an option once, as a field from which its flag, its key and its checks are derived."""

import inspect
from collections.abc import Callable, Iterable, KeysView, Mapping, Sequence, Set
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import partial
from numbers import Real
from typing import Any, TypeVar

from orchestrator.errors import BadSetting, IapError
from orchestrator.prompts.texts import clean_text

Function = TypeVar("Function", bound=Callable[..., Any])
# Ids or names: a text such as "1-3,misleading", one id, or a list of either. A field of `Options`
# that has this type holds the text.
Names = str | int | Sequence[str | int]


class Usual(int):
    """A default that can be told apart from the same number when a user gives it."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: Callable[[type], Any]) -> Any:
        return handler(int)  # so that the HTTP reference shows the default


@dataclass(frozen=True)
class About:
    help: str
    usual: object = None  # what a value of None stands for, if that is always the same
    among: Sequence[str] = ()
    within: tuple[float, float] | None = None
    longest: int | None = None  # characters of a text, or of each of several


def option(default: object, help: str, **limits: Any) -> Any:
    """A field of `Options`. `limits` are the other fields of `About`."""
    return field(default=default, metadata={"about": About(help, **limits)})


def declared(options: type["Options"]) -> dict[str, tuple[Field[Any], About]]:
    return {one.name: (one, one.metadata["about"]) for one in fields(options) if one.metadata}


@dataclass(frozen=True)
class Options:
    """Checks each declared field that is not None, trims its text, and joins any `Names`."""

    def __post_init__(self) -> None:
        for own in fields(self):
            if own.type in (Names, Names | None) and (value := getattr(self, own.name)) is not None:
                object.__setattr__(self, own.name, joined(own.name, value))
        for name, (own, about) in declared(type(self)).items():
            if (value := getattr(self, name)) is not None:
                if own.type == float | None:
                    value = float(value)  # 1 and 1.0 must give one hash.
                elif own.type in (int, int | None):
                    value = _whole(name, value)
                object.__setattr__(self, name, _checked(name, value, about))


def joined(setting: str, value: Names | Iterable[str | int]) -> str:
    """The text that the command line would take for a list, a range, an array or a single id."""
    return value if isinstance(value, str) else ",".join(each_of(setting, value))


def each_of(setting: str, value: Any) -> tuple[str, ...]:
    """Ids or names as texts, in their order. A set has no order, so it is sorted."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's and pandas's types
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    texts = [_name(setting, one) for one in (value if several else [value])]
    if not texts:
        otherwise = ", or none" if setting == "measures" else ""
        raise BadSetting(setting, f"is an empty list. Give one or more ids or names{otherwise}.")
    if isinstance(value, Set) and not isinstance(value, KeysView):
        texts.sort(key=lambda text: (len(text), text))
    return tuple(texts)


def _name(setting: str, one: Any) -> str:
    if isinstance(one, str):
        return str(one)
    if isinstance(one, bool) or not isinstance(one, Real) or one % 1:
        raise BadSetting(setting, f"has {one!r:.100}. Give names or whole numbers.")
    return str(_whole(setting, one))


def _whole(name: str, value: Any) -> int:
    """NumPy's integers, and 1.0, become Python's."""
    if isinstance(value, str) or value % 1:
        raise BadSetting(name, f"is {value!r}. Give a whole number.")
    return value if isinstance(value, Usual) else int(value)


def _checked(name: str, value: Any, about: About) -> object:
    if about.among and value not in about.among:
        raise IapError(f"There is no {name} {value!r}. Use one of: {', '.join(about.among)}.")
    if about.within and not (least := about.within[0]) <= value <= about.within[1]:
        problem = f"{value} is out of range. Give from {least:,} to {about.within[1]:,}."
        raise BadSetting(name, problem)
    if about.longest is None:
        return value
    clean = partial(clean_text, what=partial(BadSetting, name), limit=about.longest)
    return clean(value) if isinstance(value, str) else tuple(dict.fromkeys(map(clean, value)))


def accepts(options: type[Options]) -> Callable[[Function], Function]:
    """Show a function's `**options` as the fields that they stand for, in `help` and notebooks."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        own += (
            keyword(one.name, default=one.default, annotation=one.type)
            for one in fields(options)
            if one.name not in signature.parameters and one.default is not MISSING
        )
        vars(function)["__signature__"] = signature.replace(parameters=own)
        return function

    return decorate
