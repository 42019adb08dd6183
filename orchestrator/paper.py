"""From the paper: its nine prompts, for code that has no database to read, and its gains."""

PAPER_PROMPTS = (
    "Let's think step by step.",
    "First,",
    "The answer is after the proof.",
    "Before we dive into the answer,",
    "Let's solve this problem by splitting it into steps.",
    "Let's think about this logically.",
    "It's a beautiful day.",
    "Don't think. Just feel.",
    "By the fact that the earth is round,",
)
# IAP-mv's gain over the best single prompt, in points: on LLaMA-3-8B, and on Qwen-14B.
PAPER_GAINS = {
    "gsm8k": (1.82, 2.31),
    "svamp": (1.33, 1.33),
    "csqa": (3.44, 2.45),
    "tracking_shuffled_objects": (2.4, 2.3),
}
