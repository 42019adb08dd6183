"""Rewrites docs/python.md from the docstrings: `python -m tests.client.write_reference`.

Signatures and types are read from the source, so that every version of Python gives the same page.
"""

import ast
import dataclasses
import inspect
import re
import sys
import textwrap

import iapctl
from orchestrator.options import Options, declared
from orchestrator.spec import RunSpec
from tests.harness import ROOT

PAGE = ROOT / "docs/python.md"
SECTIONS = {
    "The client": "connect Client Overrides Opro SelfDiscover",
    "Without servers": "score LocalModel Scored evaluate",
    "Tables for a paper": "markdown latex",
    "Your own strategies": "strategy Rule ThresholdRule Training Grid deciding",
    "Your own measures": "Measure Reading",
    "Errors": "IapError NotFound Unreachable",
}
# The other members of these serve iapctl itself, and are not for its users.
ONLY = {
    "Rule": "name reads sequential tuned place prompts fit suits values decide why describe",
    "deciding": "highest first_to_pass top_vote weighted_vote vote_until",
    "Grid": "prompt_ids samples answers logprob flows tokens seconds log_odds length mean_logprob "
    "min_logprob triggered truncated candidates answered layers heads measure by_prompt doubt "
    "flows_by take only",
    "ThresholdRule": "threshold",
    "Training": "grid correct seed",
    "Opro": "",
    "SelfDiscover": "",
}
_OPENING = """\
# Python reference

This page lists everything that `import iapctl` offers. [HTTP and Python](api.md#python) has
examples, and the [glossary](glossary.md) defines the terms. The page is generated from the
docstrings by `python -m tests.client.write_reference`."""
_OPTIONS = """\
## Options of a run

`Client.submit` takes these keywords, which match the flags of `iapctl submit`. Other functions take
some of them, as their entries say. A keyword that is None has the default in this table."""
_RESULTS = """\
## Returned types

These are the dataclasses that the functions above return, with their fields. A field has the same
meaning as the key of the same name in the matching command's `--format json`."""


def reference():
    parts = [_OPENING]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += _entry(name, getattr(iapctl, name))
    parts += [_OPTIONS, _options(RunSpec), _RESULTS, _returned()]
    return "\n\n".join(filter(None, parts)) + "\n"


def members(name, owner):
    """The public functions and properties of a class or a module."""
    found = {}
    for each in _lineage(owner):
        for key, value in vars(each).items():
            function = getattr(value, "fget", getattr(value, "__func__", value))
            if inspect.isfunction(function) and _is_shown(name, key):
                found.setdefault(key, function)
    return dict(sorted(found.items())) if name == "Client" else found


def _is_shown(name, key):
    return key in ONLY[name].split() if name in ONLY else not key.startswith("_")


def _lineage(owner):
    """A class and its bases, as far as one that has an entry of its own."""
    if inspect.ismodule(owner):
        return [owner]
    found = [owner]
    for base in owner.__mro__[1:]:
        if base.__name__ in iapctl.__all__ or not _is_ours(base):
            break
        found.append(base)
    return found


def _is_ours(kind):
    return kind.__module__.partition(".")[0] in ("iapctl", "orchestrator", "workers")


def _entry(name, value):
    yield f"### `iapctl.{name}`"
    if inspect.isfunction(value):
        yield from _function(f"iapctl.{name}", value)
        return
    if inspect.isclass(value):
        if name == "LocalModel":
            yield _code(_signature("iapctl.LocalModel", value.__init__).removesuffix(" -> None"))
        yield ast.get_docstring(_node(value))
        if value.__base__.__name__ in iapctl.__all__:
            yield f"It is a subclass of `iapctl.{value.__base__.__name__}`."
        if issubclass(value, Options):
            yield _options(value)
        elif name != "Client":
            yield _code("\n".join(_attributes(name, value)))
    else:
        yield inspect.getdoc(value)
    for key, function in members(name, value).items():
        yield f"#### `{name}.{key}`"
        yield from _function(key, function)


def _function(name, function):
    yield _code(_signature(name, function))
    yield inspect.getdoc(function)
    arguments = _node(function).args
    written = [one.arg for one in (*arguments.args, *arguments.kwonlyargs)]
    if accepted := vars(function).get("__signature__"):  # It is set by `@accepts`.
        listed = ", ".join(f"`{key}`" for key in accepted.parameters if key not in written)
        yield textwrap.fill(f"Its other keywords are {listed}.", 100)


def _signature(name, function):
    node = _node(function)
    result = _unquoted(node.returns)
    if any(ast.unparse(one) == "property" for one in node.decorator_list):
        return f"{name}: {result}"
    arguments = node.args
    arguments.args = [one for one in arguments.args if one.arg not in ("self", "cls")]
    for one in (*arguments.args, *arguments.kwonlyargs):
        one.annotation = ast.Name(_unquoted(one.annotation))
    for defaults in (arguments.defaults, arguments.kw_defaults):
        defaults[:] = [_value_of(one, function) for one in defaults]
    text = ast.unparse(arguments).replace("=", " = ")
    if len(line := f"{name}({text}) -> {result}") <= 100:
        return line
    each = re.split(r", (?![^\[(]*[\])])", text)
    return "\n".join([f"{name}(", *(f"    {one}," for one in each), f") -> {result}"])


def _value_of(default, function):
    """A constant's value says more to a reader than its name."""
    is_named = isinstance(default, ast.Name)
    return ast.Constant(function.__globals__[default.id]) if is_named else default


def _unquoted(annotation):
    is_text = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
    return annotation.value if is_text else ast.unparse(annotation)


def _node(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _attributes(name, kind):
    """Each attribute's declaration, with the comments above it and beside it."""
    for each in reversed(_lineage(kind)):
        lines = textwrap.dedent(inspect.getsource(each)).splitlines()
        for node in _node(each).body:
            if isinstance(node, ast.AnnAssign) and _is_shown(name, node.target.id):
                start = node.lineno - 1
                while lines[start - 1].lstrip().startswith("#"):
                    start -= 1
                yield from (line.strip() for line in lines[start : node.end_lineno])


def _code(text):
    return f"```text\n{text}\n```" if text else ""


def _options(options):
    rows = ["| Keyword | Meaning | Default |", "|---|---|---|"]
    for name, (field, about) in declared(options).items():
        meaning, _, said = about.help.partition(" Default: ")
        if about.among:
            meaning += f" It is one of {', '.join(f'`{one}`' for one in about.among)}."
        default = about.usual if field.default is None else field.default
        shown = said.rstrip(".") or ("" if default in (None, "") else f"`{default!r}`")
        rows.append(f"| `{name}` | {meaning} | {shown} |".replace("  |", " |"))
    return "\n".join(rows)


def _returned():
    """Every dataclass that a public function's result can hold, however deeply."""
    functions = [*members("Client", iapctl.Client).values(), iapctl.score, iapctl.evaluate]
    waiting = [(_unquoted(_node(one).returns), one.__module__) for one in functions]
    found = {}
    while waiting:
        annotation, module = waiting.pop()
        for kind in _dataclasses_in(annotation, module):
            if kind not in found and kind is not iapctl.Rule:
                found[kind] = [one.name for one in dataclasses.fields(kind) if one.name[0] != "_"]
                waiting += (
                    (_unquoted(node.annotation), each.__module__)
                    for each in _lineage(kind)
                    for node in _node(each).body
                    if isinstance(node, ast.AnnAssign) and node.target.id in found[kind]
                )
    rows = (
        f"| `{kind.__name__}` | {', '.join(f'`{name}`' for name in names)} |"
        for kind, names in found.items()
        if kind.__name__ not in iapctl.__all__
    )
    return "\n".join(["| Type | Fields |", "|---|---|", *sorted(rows)])


def _dataclasses_in(annotation, module):
    """The module may import a name only for type checkers, so its imports are read too."""
    homes = {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ast.walk(ast.parse(inspect.getsource(sys.modules[module])))
        if isinstance(node, ast.ImportFrom) and not node.level
        for alias in node.names
    }
    for name in re.findall(r"\b[A-Z]\w+", annotation):
        home, original = homes.get(name, (module, name))
        if home.partition(".")[0] in ("iapctl", "orchestrator", "workers"):
            kind = getattr(__import__(home, fromlist=[original]), original, None)
            if inspect.isclass(kind) and dataclasses.is_dataclass(kind):
                yield kind


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
