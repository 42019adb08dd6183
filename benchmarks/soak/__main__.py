"""Random faults into a busy lab of real servers and workers, and then a count of the damage.

    python -m benchmarks.soak [--scale 0.2] [--seed 0]

The seed fixes the faults, their victims and their lengths. The model is a stand-in. The full disk
needs the right to mount a tmpfs, and is otherwise left out.
"""

import argparse
import random
import time
from collections import Counter

from benchmarks.rig import Failure, Rig, run_main, scratch_rig
from benchmarks.soak import checks, model, users, watcher
from benchmarks.soak.course import Soak, Stuck
from benchmarks.soak.disk import Disk
from benchmarks.soak.faults import DISK_FULL, GENERATOR_FROZEN, SPELL_SECONDS, SPELLS

FAULTS = 1_000
_SHOWN = 5  # examples of each kind of damage


def main() -> None:
    arguments = _parse()
    with scratch_rig(model.BEHAVIOUR, arguments.keep_logs) as rig:
        disk, spells = Disk(rig), _spells(arguments)
        if refusal := disk.mount():
            print(f"The full disk is left out, because no tmpfs can be mounted. {refusal}")
            spells = [name for name in spells if name != DISK_FULL]
        kinds = [kind for kind in users.COMMANDS if kind not in arguments.without]
        soak = Soak(rig, None if refusal else disk, kinds, arguments.seed)

        def progress() -> None:
            seconds, faults = time.monotonic() - soak.started, soak.injected.total()
            results, memory = soak.watcher.results, soak.fleet.survivor_megabytes()
            print(f"{seconds:7.0f} {faults:7,} {results:7,} {memory:12.1f}", flush=True)

        print("seconds  faults results  survivor MB", flush=True)
        stuck = []
        with soak.running():
            short = max(1, round(FAULTS * arguments.scale) - len(spells))
            try:
                soak.conduct(short, spells, progress)
            except Stuck as error:
                stuck.append(str(error))
            progress()
        _describe_work(rig, soak)
        damage = _data_damage(rig, soak) | _health_damage(soak)
        damage["stuck"] += stuck
        print("Damage:", ", ".join(f"{len(found):,} {name}" for name, found in damage.items()))
        if broken := [f"{name}: {one}" for name, found in damage.items() for one in found[:_SHOWN]]:
            raise Failure("\n  ".join(["The soak failed.", *broken]))


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="A share of the 1,000 faults.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--spells",
        nargs="*",
        choices=SPELLS,
        help=f"The faults that last {SPELL_SECONDS} s. Default: the scale's share of them.",
    )
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        choices=[kind for kind in users.COMMANDS if kind != "plain"],
        help="Kinds of run to leave out.",
    )
    parser.add_argument("--keep-logs", action="store_true", help="Even if the soak passes.")
    arguments = parser.parse_args()
    if not 0 < arguments.scale < float("inf"):
        parser.error("--scale must be a positive number.")
    return arguments


def _spells(arguments: argparse.Namespace) -> list[str]:
    chosen = arguments.spells
    if chosen is None:
        share = round(len(SPELLS) * min(1, arguments.scale))
        chosen = random.Random(arguments.seed).sample(SPELLS, share)
    pointless = [GENERATOR_FROZEN] if users.SERVER in arguments.without else []
    return [name for name in SPELLS if name in chosen and name not in pointless]


def _describe_work(rig: Rig, soak: Soak) -> None:
    print("Faults:", ", ".join(f"{count} {name}" for name, count in soak.injected.most_common()))
    runs = ", ".join(f"{len(user.accepted)} {user.kind}" for user in soak.users)
    kept, deleted = len(soak.clients.kept), len(soak.clients.deleted)
    print(f"Runs: {runs}. The frozen clients left {kept} more, and deleted {deleted}.")
    retried = rig.value("SELECT count(*) FROM ledger.jobs WHERE lost_leases > 0")
    print(f"Jobs: {soak.watcher.results:,} stored. {retried:,} lost a lease and ran again.")
    tracebacks = Counter[str]()
    for log in sorted(rig.logs.iterdir()):
        lines = log.read_text(errors="replace").splitlines()
        tracebacks[log.name] = sum("Traceback (most recent call last)" in line for line in lines)
    listed = ", ".join(f"{count} in {name}" for name, count in tracebacks.items() if count)
    print(f"Tracebacks: {listed or 'none'}.")


def _data_damage(rig: Rig, soak: Soak) -> checks.Damage:
    accepted = [name for user in soak.users for name in user.accepted]
    return checks.inspect(rig, [*accepted, *soak.clients.kept], soak.clients.deleted) | {
        "unprovoked deaths": ["worker 0 ended"] * soak.fleet.survivor_deaths,
        "hung commands": ["a thawed command never ended"] * soak.clients.hung,
        "last faults without work": [soak.last_without_work] if soak.last_without_work else [],
    }


def _health_damage(soak: Soak) -> checks.Damage:
    looks, probes = soak.watcher.looks, soak.watcher.probes
    unreported, stalled = [], set()
    for stall in watcher.stalls(looks, probes):
        middle = stall.start + stall.seconds / 2
        causes = [name for name, at in soak.spells.items() if at < middle < at + SPELL_SECONDS]
        stalled.update(causes)
        after = stall.reported_after
        report = "never reported" if after is None else f"reported after {after:.0f} s"
        if stall.problems:
            report += f" as {' and '.join(stall.problems)}"
        if stall.retracted_seconds:
            report += f", and then called healthy again for {stall.retracted_seconds:.0f} s"
        line = (
            f"{stall.seconds:.0f} s from second {stall.start - soak.started:.0f} "
            f"({', '.join(causes) or 'no long fault'}), {report}"
        )
        print(f"Stall: {line}.")
        unreported += [line] * stall.is_unreported
    for name in soak.spells.keys() - stalled:
        print(f"No stall: the long fault {name!r} did not stop the results for a whole minute.")
    alarmed, total = watcher.alarmed_while_storing(looks, probes), looks[-1].time - looks[0].time
    print(f"Reported unhealthy while results were being stored: {alarmed:.0f} s of {total:.0f}.")
    answers = Counter(str(probe.status or "no answer") for probe in probes)
    print("/healthz:", ", ".join(f"{count:,} times {status}" for status, count in answers.items()))
    named = Counter(problem for probe in probes for problem in probe.problems)
    print("Its problems:", ", ".join(f"{count} {name}" for name, count in named.items()) or "none")
    return {"unreported stalls": unreported}


if __name__ == "__main__":
    run_main(main)
