"""The reference of the Python API is complete and current."""

import inspect

import iapctl
from tests.client.write_reference import PAGE, SECTIONS, members, reference


def test_the_python_reference_is_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page == reference(), "Run python -m tests.client.write_reference"


def test_every_public_name_has_an_entry():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(iapctl.__all__)


def test_every_function_and_method_has_a_docstring():
    functions = {}
    for name in iapctl.__all__:
        value = getattr(iapctl, name)
        own = {"": value} if inspect.isfunction(value) else members(name, value)
        functions |= {f"{name}.{key}": one for key, one in own.items()}
    assert "Client.submit" in functions
    assert [name for name, one in functions.items() if not one.__doc__] == []
