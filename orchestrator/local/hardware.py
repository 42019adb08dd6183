"""Which dtype is fast on this machine, found without importing torch."""

import os
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
_AMPERE = 8


def fast_dtype() -> str:
    """The dtype that the GPUs multiply fastest, or with no GPU, the CPU."""
    if generations := _gpu_generations():
        return "bfloat16" if min(generations) >= _AMPERE else "float16"
    return "bfloat16" if _cpu_favours_bfloat16() else "float32"


def has_gpu() -> bool:
    return bool(_gpu_generations())


def _cpu_favours_bfloat16() -> bool:
    try:
        words = set(CPU_INFO.read_text().split())
    except OSError:
        return False
    # With avx512_bf16 alone, Intel multiplies bfloat16 slower than float32. `bf16` is Arm's flag.
    return "amx_bf16" in words or "bf16" in words or {"AuthenticAMD", "avx512_bf16"} <= words


def _gpu_generations() -> list[int]:
    """Each card's major compute capability."""
    # nvidia-smi lists cards that torch will not use too.
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or version("torch").endswith("+cpu"):
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        cards = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [int(major) for major in re.findall(r"^(\d+)\.\d+", cards, re.MULTILINE)]
