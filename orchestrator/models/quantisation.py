"""Which quantised checkpoints give one result on every card."""

from collections.abc import Mapping
from typing import Any

NF4 = "nf4"  # the dtype that quantises a model's linear layers to 4 bits as it loads
BITSANDBYTES = "bitsandbytes"
WIDENED = ("fp8", "mxfp4")  # These are converted to the run's dtype as they load.
_EIGHT_BITS = "bitsandbytes in 8 bits"  # It picks outliers over a whole batch.


def method_of(config: Mapping[str, Any]) -> str | None:
    """How a checkpoint is quantised, from its config.json."""
    for part in (config, config.get("text_config")):
        if isinstance(part, Mapping) and isinstance(given := part.get("quantization_config"), dict):
            if given.get("load_in_8bit"):
                return _EIGHT_BITS
            return BITSANDBYTES if given.get("load_in_4bit") else str(given.get("quant_method"))
    return None


def objection(config: Mapping[str, Any], dtype: str | None = None) -> str | None:
    """Why a checkpoint cannot be run. It reads on from the model's name."""
    method = method_of(config)
    if method not in (None, BITSANDBYTES, *WIDENED):
        return (
            f"is quantised with {method}, whose results can depend on the GPU or the batch. Give "
            f"the unquantised model, with --dtype {NF4} if it does not fit."
        )
    if method in WIDENED and dtype == NF4:
        return (
            f"is already quantised with {method}, so it cannot run in {NF4}. Give the unquantised "
            "model, or another --dtype."
        )
    return None
