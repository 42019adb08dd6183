"""This machine's GPUs, found without importing torch."""

import os
import re
import subprocess

from orchestrator.errors import IapError

_QUERY = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
_DEVICE = re.compile(r"auto|cpu|spread|cuda(?::(0|[1-9][0-9]{0,3}))?")


def visible() -> list[str]:
    """At least one card, each as a value for CUDA_VISIBLE_DEVICES."""
    try:
        listed = subprocess.run(_QUERY, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise _no_card(f"nvidia-smi does not run ({error})") from error
    cards = listed.stdout.split()
    if not cards:
        raise _no_card("nvidia-smi lists none")
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return cards
    # As CUDA does, stop at the first entry that names no card.
    found = []
    for entry in map(str.strip, chosen.split(",")):
        if entry not in map(str, range(len(cards))) and not entry.startswith(("GPU-", "MIG-")):
            break
        found.append(entry)
    if not found:
        raise _no_card(f"CUDA_VISIBLE_DEVICES is {chosen!r}")
    return list(dict.fromkeys(found))


def check_device(device: str) -> None:
    known = _DEVICE.fullmatch(device)
    if not known:
        raise IapError(f"There is no --device {device!r}. Use auto, cpu, cuda:N or spread.")
    if device not in ("auto", "cpu") and int(known[1] or 0) >= (count := len(visible())):
        raise IapError(f"There is no --device {device}. The last GPU here is cuda:{count - 1}.")


def _no_card(reason: str) -> IapError:
    return IapError(
        f"No GPU is visible: {reason}. Check the driver, or leave out --per-gpu and --device to "
        "run one worker on the CPU."
    )
