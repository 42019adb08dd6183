import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orchestrator.tasks
from orchestrator.settings import Settings
from orchestrator.tasks import Instance, load_split

PICK = Instance("1", "Pick?\nAnswer Choices: (A) x (B) it's", "choice", ("x", "it's"), "B")
SUM = Instance("1", "Two and two. How many?", "number", (), "4")
LABELLED = [{"label": "A", "text": "x"}, {"label": "B", "text": "it's"}]
LAYOUTS = [
    ({"question": SUM.question, "answer": "2+2=<<2+2=4>>4\n#### 4"}, SUM),
    ({"Body": "Two and two.", "Question": "How many?", "Answer": 4.0}, SUM),
    ({"question": {"stem": "Pick?", "choices": LABELLED}, "answerKey": "B"}, PICK),
    (
        {
            "question": "Pick?",
            "choices": {"label": ["1", "2"], "text": ["x", "it's"]},
            "answerKey": "2",
        },
        PICK,
    ),
    ({"question": "Pick?", "choices": ["x", "it's"], "answer": 2}, PICK),
    ({"question": "Pick?", "options": {"B": "it's", "A": "x"}, "answer": "B"}, PICK),
    ({"question": "Pick?", "options": ["A) x", "B) it's"], "correct": "B"}, PICK),
    ({"input": "Pick?\nOptions:\n(A) x\n(B) it's", "target": "(B)"}, PICK),
    ({"question": PICK.question, "gold": "B"}, PICK),
    ({"input": "So?", "target": False}, Instance("1", "So?", "yesno", (), "no")),
]


@pytest.mark.parametrize(("record", "expected"), LAYOUTS)
def test_each_layout_reads_alike_as_json_and_parquet(instances, tmp_path, record, expected):
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "own.parquet")
    assert instances(tmp_path / "own.parquet") == (expected,)
    assert instances(json.dumps(record), "own.jsonl") == (expected,)


@pytest.mark.parametrize(
    "cell",
    [
        '["x", "it\'s"]',
        "['x', \"it's\"]",
        "['x'\n \"it's\"]",
        "{'label': array(['A', 'B'], dtype=object), 'text': array(['x', \"it's\"], dtype=object)}",
        "x | it's",
        "a. x\nb. it's",
        "(A) x (B) it's",
    ],
)
def test_choices_in_one_cell(instances, cell):
    text = io.StringIO()
    csv.writer(text).writerows([["question", "choices", "answer"], ["Pick?", cell, "B"]])
    assert instances(text.getvalue()) == (PICK,)


ONE, TWO = {"question": "One?", "answer": 1}, {"question": "Two?", "answer": 2}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ONE, TWO], indent=2),
        f"\ufeff{json.dumps(ONE)}\r\n\r\n{json.dumps(TWO)}",
        json.dumps({"canary": "x", "examples": [ONE, TWO]}),
        json.dumps({"data": {"items": [ONE, TWO]}}),
        json.dumps({"1": ONE, "2": TWO}),
        json.dumps([ONE, {"Question": "Two?", "ANSWER": "2"}]),
        json.dumps({"question": ["One?", "Two?"], "answer": [1, 2]}),
        json.dumps({"question": {"0": "One?", "1": "Two?"}, "answer": {"0": 1.0, "1": 2.0}}),
    ],
)
def test_shapes_of_json(instances, text):
    found = [(one.id, one.question, one.gold) for one in instances(text, "own.json")]
    assert found == [("1", "One?", "1"), ("2", "Two?", "2")]


def test_keys_of_a_json_object_are_splits(read):
    file = read(json.dumps({"train": [ONE], "test": [TWO]}), "own.json")
    assert file.understood.splits == {"train": 1, "test": 1}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"question": "Two?", "answer": 2', "line 2, column 33 is not valid JSON"),
        ('{"question": "\\ud83d?", "answer": 2}', "line 2: the question contains a lone surrogate"),
        ('{"question": "Two?", "answer": 2, "answer": 3}', "line 2: 'answer' is given twice"),
        ('{"question": "Two?", "answer": {"n": 2}}', "line 2: an object with the fields 'n'"),
        ("[2]", "line 2 is not an object"),
        ("2", "line 2 is not an object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named(refusal, line, message):
    assert message in refusal(f"{json.dumps(ONE)}\n{line}", "own.jsonl")


def test_hugging_face_class_labels_settle_the_origin(golds, tmp_path):
    features = {"answer": {"names": ["A", "B", "C"], "_type": "ClassLabel"}}
    table = pa.table(
        {"question": ["P?", "Q?"], "choices": [["x", "y", "z"]] * 2, "answer": [1, -1]},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    pq.write_table(table, tmp_path / "own.parquet")
    assert golds(tmp_path / "own.parquet") == ["B", None]


def test_float32_answers_keep_their_short_form(golds, tmp_path):
    labels = pa.array([0.1, float("nan"), None], pa.float32())
    pq.write_table(pa.table({"question": list("PQR"), "answer": labels}), tmp_path / "own.parquet")
    assert golds(tmp_path / "own.parquet") == ["0.1", None, None]


def test_a_kind_column_gives_each_row_its_kind(instances):
    demo = Path(orchestrator.tasks.__file__).with_name("demo.jsonl")
    assert instances(demo) == load_split("demo", None, Settings(), pytest.fail).instances


@pytest.mark.parametrize(
    ("task", "split", "pattern"),
    [
        ("gsm8k", "test", "test.jsonl"),
        ("svamp", None, "*.json"),
        ("csqa", "dev", "dev*"),
        ("mmlu", "val", "val/*.csv"),
        ("causal_judgement", None, "*.json"),
        ("tracking_shuffled_objects", None, "*.json"),
    ],
)
def test_upstream_files_read_as_the_built_in_tasks(instances, published, task, split, pattern):
    def content(found):
        # Own files get Unix line ends; the built-in MMLU keeps the published ones.
        return [
            (one.question.replace("\r\n", "\n"), one.kind, len(one.choices), one.gold, one.subject)
            for one in found
        ]

    folder = published(task, split)
    own = [one for path in sorted((folder / task).glob(pattern)) for one in instances(path)]
    built_in = load_split(task, split, Settings(data_dir=folder), pytest.fail)
    assert content(own) == content(built_in.instances)
