"""`submit --rationales`: texts from elsewhere reach a report, a page and an export."""

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from iapctl.client import Client
from orchestrator.errors import IapError
from orchestrator.selector.service import create_app
from orchestrator.services.rationale_files import read_rationales
from orchestrator.spec import Supplied
from tests.pages.test_contents import visitor

TEXTS = {
    ("1", 1): " 2 + 3 = 5.\nThe answer is 5.\n",
    ("1", 2): ' <b>add</b>, "so" the answer is 6.',
    ("2", 1): " The answer is 42. No, the answer is 41.",
    ("2", 2): "",
}
FRAME = pd.DataFrame(
    [(*key, text) for key, text in TEXTS.items()], columns=["instance_id", "prompt_id", "text"]
)
HEADER = "instance_id,prompt_id,text\n"


@pytest.fixture
def submit(site, add):
    add(["What is 2 + 3?,5", "What is 6 times 7?,42", "Unused?,0"])

    def submit(content, *flags, code=0):
        path = site.folder / "written.csv"
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        command = ("submit", "--task", "quiz", "--rationales", path, "--format", "json")
        return site.iapctl(*command, *flags, code=code)

    return submit


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", lambda path: FRAME.to_csv(path, index=False)),
        ("a.csv", lambda path: FRAME.to_csv(path, sep=";", encoding="utf-8-sig")),
        ("a.csv", lambda path: path.write_text(FRAME.to_csv(index=False), newline="\r\n")),
        ("a.tsv", lambda path: FRAME.to_csv(path, index=False, sep="\t")),
        ("a.json", FRAME.to_json),
        ("a.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("a.parquet", lambda path: FRAME.astype({"prompt_id": float}).to_parquet(path)),
        ("a.xlsx", lambda path: FRAME.astype({"instance_id": int}).to_excel(path, index=False)),
    ],
)
def test_every_format_gives_the_exact_texts(tmp_path, name, save):
    save(tmp_path / name)
    assert read_rationales(tmp_path / name) == [Supplied(*key, text) for key, text in TEXTS.items()]


def test_spaces_that_are_typed_after_every_comma_are_no_part_of_a_text(tmp_path):
    (path := tmp_path / "a.csv").write_text('Instance ID, Prompt ID, Text\nq, 1, " One, two"\n')
    assert read_rationales(path) == [Supplied("q", 1, " One, two")]


def test_a_null_is_not_taken_for_an_empty_text(tmp_path):
    failed = FRAME.replace({"": None})
    failed.to_parquet(tmp_path / "a.parquet")
    for source in (failed, tmp_path / "a.parquet"):
        with pytest.raises(IapError, match="row 4: it has no text"):
            read_rationales(source)


def test_a_real_model_measures_them_for_a_report_and_a_page(site, submit, tiny_folder, tmp_path):
    site.start_worker(tiny_folder, real=True)
    model = ("--model", tiny_folder, "--dtype", "float32")
    report = submit(FRAME, "--name", "a", *model).json
    assert (report["questions"], report["strategies"][0]["accuracy"]) == (2, 1)
    rows = site.sql("SELECT * FROM results ORDER BY instance_id, prompt_id")
    assert [(row.answer, row.score > 0) for row in rows[:3]] == [
        ("5", True),
        ("6", True),
        ("42", True),
    ]
    assert rows[3].stop_reason == "end" and rows[3].output.startswith("\nTherefore")
    assert '<b>add</b>, "so"' in visitor(site.lab)("/runs/a/question?id=1")

    assert "A file supplied" in site.iapctl("report", "a", "--format", "latex").out

    submit(FRAME, "--name", "last", "--answer", "last", "--prompts", 1, *model)
    assert site.sql("SELECT answer FROM results WHERE run = 'last' ORDER BY 1") == [("41",), ("5",)]
    long = submit(f"{HEADER}1,1,{'~' * 9000}", *model, code=1)
    assert "too long for the model's context" in " ".join(long.err.split())

    site.iapctl("export", "a", "--out", tmp_path / "bare", "--no-text")
    assert "answer is" not in pd.read_parquet(tmp_path / "bare").to_csv()


def test_a_job_is_named_by_its_own_text_wherever_it_comes_from(site, submit, servers, monkeypatch):
    assert submit(FRAME, "--detach", "--name", "a").json["new"] == 4
    site.work_off()
    changed = FRAME.replace({"": " Hm."})
    assert "differs in its settings" in submit(changed, "--detach", "--name", "a", code=1).err
    assert submit(changed, "--dry-run").json["new"] == 1

    assert Client(site.lab).submit("quiz", rationales=FRAME).done == 4
    client = TestClient(create_app(site.lab), "http://127.0.0.1")
    sent = client.post("/api/runs", json={"task": "quiz", "rationales": FRAME.to_dict("records")})
    assert sent.json()["done"] == 4
    assert client.post("/api/runs", json={"task": "quiz", "rationales": "a.csv"}).status_code == 422

    site.iapctl("rescore", "a", "--name", "again")
    site.iapctl("export", "again", "--out", site.folder / "out")
    monkeypatch.setenv("IAP_DATABASE_URL", servers.new_database())
    site.iapctl("import", site.folder / "out")
    site.iapctl("task", "add", "quiz", site.folder / "questions.csv")
    assert submit(FRAME, "--dry-run").json["stored"] == 4


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (f"{HEADER}7,1,a", (), "'7', which is not a question of quiz"),
        (f"{HEADER}1,99,a", (), "99"),
        (f"{HEADER}1,1,a\n1,1,b", (), "question '1' and prompt 1 is given twice"),
        (f"{HEADER}1,1,a\n1,2,b\n2,1,c", (), "Question '2' has no rationale for prompt 2"),
        (f"{HEADER}1,one,a", (), "row 2: its prompt_id is 'one'"),
        ("instance_id,prompt_id,text,sample\n1,1,a,1", (), "sample 0"),
        ("id,prompt_id,text\n1,1,a", (), "no column instance_id"),
        ("instance_id,prompt_id,output\n1,1,a", (), "no column text"),
        (HEADER, (), "No rationale is supplied"),
        (f"{HEADER}1,1,a", ("--temperature", 1), "--temperature does not apply"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(site, submit, content, flags, cause):
    assert cause in " ".join(submit(content, "--detach", *flags, code=1).err.split())
    assert not site.sql("SELECT FROM runs")
