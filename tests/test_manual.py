"""The manual: its links lead somewhere, its commands exist, and its examples run."""

import doctest
import re
import shlex

import pytest
import typer.main
from markdown_it import MarkdownIt

from benchmarks import standin
from cli.main import app
from orchestrator.models import files
from orchestrator.services import own_tasks
from orchestrator.tasks import Instance, builtin, load_split, with_choices
from orchestrator.tasks.instances import versioned_split
from tests.harness import ROOT

DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = {path.stem: path for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *DOCS]}
# These manage servers or never end, and have tests of their own.
NOT_RUN = ("serve", "up", "down", "worker", "db")
FIRST_RUN = ["submit --task csqa --limit 20"]
# Each page whose examples are run, and what a reader has done before it.
BEFORE = {
    "README": [],
    "api": [],
    "baselines": [],
    "calibration": [],
    "cli": [],
    "evaluate": [],
    "experiment": [],
    "export": FIRST_RUN,
    "figures": [*FIRST_RUN, "submit --task gsm8k,csqa --limit 10"],
    "own-tasks": [],
    "prompts": [],
    "rationales": [],
    "sampling": [],
    "scores": [],
    "strategies": [],
    "measures": [],
    "report": [
        *FIRST_RUN,
        "submit --task csqa --split train --name fit",
        "calibrate fit --name small",
    ],
}


def tokens(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(text):
    return re.findall(r"^(?:\$ )?iapctl (.*)", text.replace("\\\n", " "), re.MULTILINE)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for token in tokens(PAGES[page]):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and "://" not in link:
            file, _, anchor = link.partition("#")
            target = PAGES[page].parent / file if file else PAGES[page]
            assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_links_every_page():
    linked = {token.attrs.get("href", "").partition("#")[0] for token in tokens(PAGES["README"])}
    assert {"CONTRIBUTING.md", *(f"docs/{path.name}" for path in DOCS)} <= linked


def test_every_command_and_option_that_is_named_exists():
    root, checked = typer.main.get_command(app), 0
    for page in PAGES.values():
        code = (one.content for one in tokens(page) if one.type in ("fence", "code_inline"))
        for line in commands("\n".join(code)):
            command, words = root, shlex.split(line, comments=True)
            while hasattr(command, "commands") and words and re.match("[a-z]", words[0]):
                assert words[0] in command.commands, (page.name, line)
                command = command.commands[words.pop(0)]
            known = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
            flags = {word for word in words if word.startswith("--")}
            assert flags <= known | {"--help"}, (page.name, line)
            checked += 1
    assert checked > 100


def test_every_command_and_option_has_help_that_is_a_sentence():
    waiting, texts = [typer.main.get_command(app)], {}
    while waiting:
        command = waiting.pop()
        waiting += getattr(command, "commands", {}).values()
        texts[command, None] = command.help
        texts |= {(command, one.name): one.help for one in command.params if not one.hidden}
    assert len(texts) > 300
    assert [key for key, text in texts.items() if "." not in (text or "")] == []


@pytest.fixture
def reader(site, tmp_path, monkeypatch):
    """A lab in which every benchmark is made up, and every model is the stand-in."""

    def made_up(task, split, *_):
        info, name = builtin.find_split(task, split)
        kind = "number" if info.kind == "mixed" else info.kind
        choices = ("one", "two", "ten") * (kind == "choice")
        golds = {"choice": "ABC", "yesno": ("yes", "no", "no"), "number": "237"}[kind]
        rows = (
            Instance(
                f"q{n}", with_choices(f"{task} {name} {n}?", choices), kind, choices, golds[n % 3]
            )
            for n in range(45)
        )
        return versioned_split(task, name, rows)

    standin.save(site.model, standin.Behaviour(layers=8, heads=6, capacity=200))
    resolve = files.resolve
    monkeypatch.setattr(own_tasks, "load_split", made_up)
    monkeypatch.setattr(files, "resolve", lambda _, cache: resolve(str(site.model), cache))
    monkeypatch.setattr("orchestrator.reporting.figures.drawing.draw", lambda *_: b"")
    monkeypatch.chdir(tmp_path)
    site.start_worker()
    return site


@pytest.mark.parametrize("page", BEFORE)
def test_a_pages_examples_run_in_order(reader, page, tmp_path):
    for line in BEFORE[page]:
        reader.iapctl(*line.split())
    placeholders = {"ID": "q0", "1234": "1"}
    if page == "figures":
        query = """
            SELECT instance_id, min(job_id) FROM results WHERE run = 'csqa-1'
            GROUP BY 1 HAVING count(answer) = 9 AND bool_or(correct) ORDER BY 2
        """
        placeholders = dict(zip(placeholders, reader.sql(query)[0], strict=True))
    ran = 0
    for block in (token for token in tokens(PAGES[page]) if token.type == "fence"):
        if block.info == "python" and "iapctl.score(" not in block.content:
            exec(block.content, {})
            ran += 1
        elif block.info == "toml":
            (tmp_path / "shown.toml").write_text(block.content)
            reader.iapctl("experiment", "shown.toml", "--dry-run")
        for name, content in re.findall(r"^\$ cat (\S+)\n([^$]*)", block.content, re.MULTILINE):
            (tmp_path / name).write_text(content)
        for line in commands(block.content):
            words = [placeholders.get(word, word) for word in shlex.split(line, comments=True)]
            if words[0] not in NOT_RUN:
                reader.iapctl(*words)
                ran += 1
    assert ran


def test_the_tutorial_runs_in_order_and_shows_real_output(reader, tmp_path, monkeypatch):
    """The stand-in is not the demo's model, so output that depends on a model is not compared."""
    monkeypatch.setattr(own_tasks, "load_split", load_split)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    consoles = (one.content for one in tokens(PAGES["tutorial"]) if one.info == "console")
    compared = 0
    for step in re.split(r"^\$ ", "".join(consoles).replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        line, _, shown = step.partition("\n")
        program, *words = shlex.split(line)
        if program == "cat":
            (tmp_path / words[0]).write_text(shown)
        elif words[0] not in NOT_RUN:
            ran = reader.iapctl(*words)
            if words[0] != "submit" and "demo-1" not in line:
                printed = " ".join((ran.out + ran.err).split())
                for passage in shown.split("...\n"):
                    assert " ".join(passage.split()) in printed, line
                compared += 1
    assert compared >= 8


def test_the_readmes_report_is_the_tutorials():
    (report,) = [one for one in tokens(PAGES["README"]) if one.info == "text"]
    tutorial = PAGES["tutorial"].read_text(encoding="utf-8")
    assert set(report.content.splitlines()) <= set(tutorial.splitlines())
    (demo,) = re.findall(r"iapctl submit .*", (ROOT / "Makefile").read_text())
    assert re.sub(r"\$\(DEMO_MODEL\)", "HuggingFaceTB/SmolLM2-360M-Instruct", demo) in tutorial


def test_the_recognisers_examples_give_what_they_show():
    (block,) = [one for one in tokens(PAGES["answers"]) if one.content.startswith(">>>")]
    examples = doctest.DocTestParser().get_doctest(block.content, {}, "answers.md", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 3)
