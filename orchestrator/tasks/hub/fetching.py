"""A data set's files at one commit, through the hub's own client and cache."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from orchestrator.errors import IapError, NotFound

from ..files import FileOptions, TaskFile
from ..files.formats import format_of, located, read_table
from ..files.options import MAX_BYTES
from ..files.reading import SKIP_ADVICE, task_of
from ..files.table import Part, Table, check_size
from .contents import choose_files

_PREFIX = re.compile(r"hf:(?://)?(?:datasets/)?")
_TIMEOUT_SECONDS = 30


def is_hub_name(source: str) -> bool:
    return bool(_PREFIX.match(source))


def read_hub_task(
    source: str, config: str | None, options: FileOptions, task: str, notify: Callable[[str], None]
) -> tuple[TaskFile, str]:
    """The questions of `hf:OWNER/NAME[@REVISION]`, and the arguments that give them again.

    `options.split` chooses splits, with commas between them. By default, all are read.
    """
    from huggingface_hub import HfApi

    name, _, revision = _PREFIX.sub("", source, count=1).partition("@")
    wanted = [one.strip().lower() for one in (options.split or "").split(",") if one.strip()]
    api = HfApi()
    with _hub_errors(name):
        info = api.dataset_info(
            name, revision=revision or None, files_metadata=True, timeout=_TIMEOUT_SECONDS
        )
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    with located(source):
        card = info.card_data.get("configs") if info.card_data else None
        config, splits = choose_files(sizes, card, config, wanted)
    files = [(split, path) for split, paths in splits.items() for path in paths]
    if (size := sum(sizes[path] for _, path in files)) > MAX_BYTES:
        raise IapError(
            f"{source} has {size / 1e6:,.0f} MB in the splits {', '.join(splits)}, over the limit "
            f"of {MAX_BYTES // 10**6} MB. Choose fewer with --split, or a smaller --config."
        )
    notify(f"Fetching {size / 1e6:,.1f} MB of {name} at revision {info.sha}.")
    options, whole = replace(options, split=None), Table()
    for split, path in files:
        with _hub_errors(name):
            saved = Path(api.hf_hub_download(name, path, repo_type="dataset", revision=info.sha))
        with located(f"{source}, {path}", None, SKIP_ADVICE):
            file_format = format_of(saved, options)
            _append(whole, read_table(saved, file_format, options), path, split)
    with located(source, whole, SKIP_ADVICE):
        content = task_of(whole, file_format, options, task)
    return content, f"hf:{name}@{info.sha} --config {config} --split {','.join(splits)}"


def _append(whole: Table, table: Table, path: str, split: str) -> None:
    """All files make one table, so that a split with hidden labels has the others' kind."""
    offset = whole.rows[-1][0] if whole.rows else 0
    whole.parts.append(Part(path, split, offset))
    whole.rows += [(offset + row, cells) for row, cells in table.rows]
    check_size(rows=len(whole.rows))
    whole.names |= table.names
    whole.repeated |= table.repeated
    whole.notes += [f"{path}: {note}" for note in table.notes]
    whole.warnings += [f"{path}: {warning}" for warning in table.warnings]
    whole.delimiter, whole.row_word = table.delimiter, table.row_word


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:
        raise IapError(
            f"The data set {name} is gated. Accept its terms on its page on the hub, then run "
            "`hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise NotFound(
            f"The data set {name} has no such revision. Check it after the @."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise NotFound(
            f"The hub has no data set {name!r}. Write it as hf:OWNER/NAME. For a private one, set "
            "HF_TOKEN."
        ) from error
    except Exception as error:  # Its HTTP library's errors have no base in common with its own.
        raise IapError(
            f"Cannot download the data set {name}: {error.__cause__ or error}. Check the network, "
            "HF_TOKEN and HF_HUB_OFFLINE, or add a file that you have downloaded."
        ) from error
