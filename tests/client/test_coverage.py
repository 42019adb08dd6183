"""The client does all that the command line does."""

import subprocess
import sys

import typer.main

import iapctl
from cli.main import app
from iapctl import Client
from tests.harness import ROOT

# A command that is in neither table needs a method of its own name, with _ for a space or a dash.
METHODS = {
    "submit": "submit submit_many preview preview_many",
    "status": "status runs overview",
    "prune": "prune preview_prune",
    "report": "report reports latex markdown",
    "scores add": "add_score",
    "scores list": "scores",
    "scores delete": "delete_score",
    "show": "show questions unparsed",
    "calibration list": "calibrations",
    "calibration show": "calibration",
    "baseline opro": "baseline preview_baseline",
    "baseline self-discover": "baseline preview_baseline",
    "baseline list": "baselines",
    "baseline show": "search",
    "baseline adopt": "adopt",
    "experiment": "experiment preview_experiment",
    "task add": "add_task",
    "task list": "tasks",
    "task show": "task",
    "prompt add": "add_prompts",
    "prompt list": "prompts prompt_sets",
    "prompt set": "set_prompts",
    "sql": "sql schema",
    "plot": "plot figure",
    "import": "import_run",
}
LEFT_OUT = {
    **dict.fromkeys(("serve", "worker"), "It is a process that runs until it is stopped."),
    **dict.fromkeys(("up", "down"), "The client starts the private servers when it needs them."),
    **dict.fromkeys(
        ("db upgrade", "db backup", "db restore", "db analyst"), "It administers the database."
    ),
}


def commands(group, before=()):
    for name, one in group.commands.items():
        if hasattr(one, "commands"):
            yield from commands(one, (*before, name))
        else:
            yield " ".join((*before, name))


def lacking(names):
    def methods(name):
        return METHODS.get(name, name.replace(" ", "_").replace("-", "_")).split()

    wanted = (name for name in names if name not in LEFT_OUT)
    offered = {*dir(Client), *dir(iapctl)}
    return [name for name in wanted if not offered.issuperset(methods(name))]


def test_every_command_has_a_method_or_a_reason():
    names = list(commands(typer.main.get_command(app)))
    assert not lacking(names), "Add a method to the client, or a reason to LEFT_OUT."
    assert {*METHODS, *LEFT_OUT} <= set(names)
    assert lacking([*names, "task invent"]) == ["task invent"]


def test_the_manual_names_every_method_and_every_command_that_is_left_out():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = [name for name in dir(Client) if not name.startswith("_")]
    names += (command.split()[0] for command in LEFT_OUT)
    assert not [name for name in names if f"`{name}`" not in page]


def test_the_client_and_the_commands_start_without_the_notebooks_libraries():
    code = (
        "import sys, cli.main, iapctl.client, orchestrator.selector.service\n"
        "print({'pandas', 'xarray', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert ran.stdout == "set()\n", ran
