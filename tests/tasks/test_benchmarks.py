import hashlib
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from orchestrator.answers import canonical
from orchestrator.errors import IapError
from orchestrator.settings import Settings
from orchestrator.tasks import describe_tasks, load_split, sample
from orchestrator.tasks.builtin import ORIGINS
from orchestrator.tasks.instances import versioned_split
from orchestrator.tasks.sources import pinned_sources

SPLITS = [(task.name, *split) for task in describe_tasks() for split in task.splits.items()]


def load(task, split=None, folder=None, notify=pytest.fail):
    return load_split(task, split, Settings(data_dir=folder), notify)


def gsm8k_folder(folder, text):
    (folder / "gsm8k").mkdir(exist_ok=True)
    (folder / "gsm8k/test.jsonl").write_text(text)
    return folder


@pytest.mark.parametrize(("task", "split", "rows"), SPLITS)
def test_every_split_has_its_published_rows_and_unique_ids(published, task, split, rows):
    found = load(task, split, published(task, split)).instances
    assert len(found) == len({one.id for one in found}) == rows
    assert all(canonical(one.gold, one.kind, one.choices) == one.gold for one in found)


@pytest.mark.parametrize(
    ("split", "checksum"),
    [
        ("test", "1f0cec94ac3236778d79014c784c2b2e1e7d5a14bc3a332891c982e24f70d533"),
        ("val", "14d38dd5b1970212eb706bf09add2077a6a9ab93782248daf821d1f995a8bca8"),
        ("dev", "00d0c3e2d00d9fd4f38ecf888d1053a39eb455ce7c5903e6626973e5a246fa5c"),
    ],
)
def test_mmlu_file_checksums_give_the_checksum_of_their_folder(split, checksum):
    sources = pinned_sources(ORIGINS["mmlu", split])
    listing = "".join(f"{one.sha256}  {one.path.split('/')[-1]}\n" for one in sources)
    assert hashlib.sha256(listing.encode()).hexdigest() == checksum


def test_oddities_are_treated_as_documented(published):
    gsm8k = load("gsm8k", None, published("gsm8k")).instances
    assert [gsm8k[at].gold[0] for at in (489, 1113)] == ["-", "-"]
    assert not any("," in one.gold for one in gsm8k)
    assert {one.id: one.gold for one in load("svamp", None, published("svamp")).instances}[
        "chal-680"
    ] == "1"
    causal = load("causal_judgement", None, published("causal_judgement")).instances
    assert causal[32].question == causal[119].question
    assert Counter(one.gold for one in causal) == {"yes": 97, "no": 90}
    for one in load(
        "tracking_shuffled_objects", None, published("tracking_shuffled_objects")
    ).instances:
        assert one.question.endswith(f"(E) {one.choices[4]}") and "Options:" not in one.question
    mmlu = load("mmlu", None, published("mmlu")).instances
    assert Counter(one.gold for one in mmlu) == {"A": 3222, "B": 3462, "C": 3582, "D": 3776}
    assert sum(one.choices.count("None") for one in mmlu) >= 10
    assert len({one.subject for one in mmlu}) == 57


def test_changed_content_gives_a_notice_and_another_version(published, tmp_path):
    text = (published("gsm8k") / "gsm8k/test.jsonl").read_text().replace("#### 18", "#### 19", 1)
    notices = []
    changed = load("gsm8k", None, gsm8k_folder(tmp_path, text), notices.append)
    assert changed.version != load("gsm8k", None, published("gsm8k")).version
    assert len(notices) == 1 and "gsm8k/test.jsonl in IAP_DATA_DIR differs" in notices[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no questions"),
        ("<html>", "published format"),
        ('{"question": "Q?"}', "no 'answer'"),
        (json.dumps({"question": "Q?", "answer": "#### many"}), "test-0 is not a valid number"),
    ],
)
def test_a_broken_file_in_the_data_dir_is_named(tmp_path, text, cause):
    with pytest.raises(IapError, match=rf"test\.jsonl.*{cause}.*IAP_DATA_DIR"):
        load("gsm8k", None, gsm8k_folder(tmp_path, text), [].append)


def test_a_file_missing_from_the_data_dir_is_named(tmp_path):
    with pytest.raises(IapError, match=r"IAP_DATA_DIR .* has no svamp/SVAMP\.json"):
        load("svamp", None, tmp_path)


@pytest.mark.parametrize(
    ("task", "split", "near"),
    [
        ("gsm8", None, "gsm8k"),
        ("CommonsenseQA", None, "csqa"),
        ("causal_judgment", None, "causal_judgement"),
        ("csqa", "validation", "dev"),
        ("mmlu", "validation", "val"),
        ("svamp", "test", "all"),
    ],
)
def test_an_unknown_name_gets_the_near_match(tmp_path, task, split, near):
    with pytest.raises(IapError, match=f"Did you mean '{near}'"):
        load(task, split, tmp_path)


def test_demo_needs_no_data(tmp_path):
    found = load("demo", None, tmp_path).instances
    assert Counter(one.kind for one in found) == {"number": 12, "choice": 12, "yesno": 12}
    assert found[12].question == (
        "Which of these would you use to cut paper?\n"
        "Answer Choices: (A) spoon (B) scissors (C) pillow (D) candle"
    )


@pytest.mark.parametrize("field", ["id", "question", "kind", "choices", "gold", "subject"])
def test_every_field_counts_in_the_version(field):
    first = load("demo").instances[0]
    versions = {
        versioned_split("t", "s", [one]).version for one in (first, replace(first, **{field: "x"}))
    }
    assert len(versions) == 2


def test_a_larger_sample_starts_with_the_smaller_whatever_the_order():
    found = load("demo").instances
    assert sample(found, 20, 1)[:5] == sample(reversed(found), 5, 1) != sample(found, 5, 2)
    assert sample(found, None, 1) == sample(found, 1000, 1)
    assert set(sample(found, None, 1)) == set(found)
    with pytest.raises(IapError, match="--limit"):
        sample(found, -1, 0)


def test_importing_loads_no_heavy_library():
    code = "import sys, orchestrator.tasks.files; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pooch", "requests", "pydantic", "pyarrow", "openpyxl", "numpy"} & set(loaded)
