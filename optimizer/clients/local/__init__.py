"""A chat model that runs in this process. It judges queries and writes, but it is no agent, so it gives an estimate.

Only `model.py` and `widening.py` import torch and transformers, which come with the extra `local`.
"""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
