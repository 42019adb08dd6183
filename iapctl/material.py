"""The client's methods for tasks, prompts and corrected labels."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import fields
from os import PathLike
from os.path import expanduser
from typing import Any

from iapctl.arguments import Location, listed, path_of
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.options import accepts
from orchestrator.prompts.texts import clean_text, read_prompt_file
from orchestrator.services import managing, own_prompts, own_tasks, rescoring
from orchestrator.services.following import follow
from orchestrator.services.own_prompts import AddedPrompt, ListedPrompt, PromptSet
from orchestrator.services.own_tasks import Listed, TaskReading
from orchestrator.services.rescoring import Rescored
from orchestrator.spec import PATIENCE
from orchestrator.tasks import Instance
from orchestrator.tasks.corrections import read_corrections
from orchestrator.tasks.files import FileOptions, layouts
from orchestrator.tasks.files.options import MAX_ANSWER
from orchestrator.tasks.files.table import FileProblem, cell_text
from orchestrator.wording import near_match

Prompts = str | int | Iterable[str | int]


class Material:
    lab: Lab

    def tasks(self, *, old_versions: bool = False) -> list[Listed]:
        """List the built-in tasks and then your own, with an item for each split."""
        return own_tasks.list_tasks(self.lab.database, old_versions)

    def task(self, name: str, split: str | None = None) -> list[Instance]:
        """Return a task's questions as the model sees them. `name` may be `NAME@VERSION`."""
        return list(own_tasks.find_split(self.lab, name, split).instances)

    @accepts(FileOptions)  # type: ignore[arg-type]  # It reads only a dataclass's fields.
    def add_task(
        self,
        name: str,
        source: Location | Iterable[Any],
        *,
        config: str | None = None,
        layout: Location | None = None,
        save_layout: Location | None = None,
        dry_run: bool = False,
        sample: int = 3,
        **options: Any,
    ) -> TaskReading:
        """Add your own questions as a task, and return how they were read.

        `source` is a path, `hf:OWNER/NAME`, a data frame or a list of dictionaries. The other
        options are those of `iapctl task add`, such as `answer_column="label"`.
        """
        added = own_tasks.add_source(
            self.lab,
            name,
            expanduser(source) if isinstance(source, str | PathLike) else source,  # noqa: PTH111
            layouts.options_from(_flags(options), path_of(layout) if layout else None),
            config=config,
            save_layout=path_of(save_layout) if save_layout else None,
            dry_run=dry_run,
            sample=sample,
        )
        for line in own_tasks.cautions(added.understood):
            self.lab.notify(line)
        return added

    def prompts(self, wanted: Prompts | None = None) -> list[ListedPrompt]:
        """List all prompts, or only those with the `wanted` ids, groups or sets."""
        named = None if wanted is None else own_prompts.as_wanted(wanted)
        return own_prompts.list_prompts(self.lab.database, named)

    def add_prompts(
        self,
        texts: str | Iterable[str] | None = None,
        *,
        file: Location | None = None,
        group: str | None = None,
        encoding: str = "utf-8",
    ) -> list[AddedPrompt]:
        """Add prompts, from `texts` or from the lines of a `file`, and return their ids.

        A text that is already stored keeps its id.
        """
        given = [] if isinstance(texts, PathLike) else listed(texts)
        if bool(given) == bool(file) or not all(isinstance(one, str) for one in given):
            raise IapError("Give either the prompts' texts, or file= with a prompt on each line.")
        given = read_prompt_file(path_of(file), encoding) if file else given
        return own_prompts.add_texts(self.lab.database, given, group)

    def prompt_sets(self) -> list[PromptSet]:
        """List the built-in sets of prompts, and then your own."""
        return own_prompts.describe_sets(self.lab.database)

    def set_prompts(self, name: str, prompts: Prompts) -> PromptSet:
        """Give a name to a list of prompts, or change that list. Existing runs do not change."""
        return own_prompts.save_set(self.lab.database, name, own_prompts.as_wanted(prompts))

    def rescore(
        self,
        run: str,
        *,
        labels: Location | Mapping[str, Any] | None = None,
        task: str | None = None,
        name: str | None = None,
        encoding: str = "utf-8",
        dry_run: bool = False,
        wait: bool = True,
        patience: float = PATIENCE,
    ) -> Rescored:
        """Grade a run again, and store the result as a new run.

        It uses the installed answer recogniser and any corrected gold labels. `labels` is a CSV
        file with the columns id and gold, or a dictionary from ids to labels. A label of None
        removes the gold answer.
        """
        plan = rescoring.plan_rescore(self.lab, run, task, _corrections(labels, encoding))
        new = None if dry_run else rescoring.start_rescore(self.lab, plan, name)
        if new and plan.redone:
            managing.set_going(self.lab, new.name)
            if wait:
                deque(follow(self.lab, new.name, patience), maxlen=0)
        return rescoring.sum_up(self.lab, plan, new)


def _flags(options: Mapping[str, Any]) -> dict[str, Any]:
    """An option that the command lets a user repeat takes one name or a list of them."""
    usual = {one.name: one.default for one in fields(FileOptions)}
    for name in options.keys() - usual.keys():
        raise IapError(f"add_task has no option {name!r}.{near_match(name, usual)}")
    return {
        name: list(map(str, listed(value))) if isinstance(usual[name], tuple) else value
        for name, value in options.items()
    }


def _corrections(labels: Location | Mapping[str, Any] | None, encoding: str) -> dict[str, str]:
    if labels is None:
        return {}
    if isinstance(labels, str | PathLike):
        return read_corrections(path_of(labels), encoding)
    try:
        return {
            str(name): clean_text(str(cell_text(label)), f"The label of {name!r}", MAX_ANSWER)
            for name, label in labels.items()
        }
    except FileProblem:
        raise IapError("Give `labels` as a dictionary from each id to one label.") from None
