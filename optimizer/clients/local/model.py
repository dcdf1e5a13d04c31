"""Load a chat model with transformers, and run it on batches of prompts that begin alike."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from optimizer.base.errors import InputError
from optimizer.base.text import encodable
from optimizer.clients.local.widening import compute_in_float32, needs_widening

Tokens = list[int]

_FIXED_DAY = "{%- macro strftime_now(form) -%}01 July 2025{%- endmacro -%}"
"""Some chat templates state today's date, which would move every score a little from day to day."""

_JUDGED_TOKENS = 700
"""The most tokens that are judged in one batch, after the shared beginning."""
_WRITTEN_TOKENS = 10_000
"""The most tokens in a batch of replies, counting the shared beginning once for each. This limits its memory."""
_LONGEST_STEP = 512
"""A long beginning is read in pieces of this many tokens, for the same reason."""
_USUAL_CONTEXT = 4096
_TEMPERATURE = 0.7
_TOP_P = 0.95


def choose_device(name: str | None) -> torch.device:
    """The device of this name. With none, a GPU where there is one."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return gpu or torch.device("cpu")
    kinds = ["cpu", *([gpu.type] if gpu else [])]
    if not re.fullmatch(rf"(?:{'|'.join(kinds)})(?::\d+)?", name):
        raise InputError(f"Torch finds no device {name!r} here.", f"Give device={' or device='.join(kinds)}.")
    return torch.device(name)


class ChatModel:
    """One loaded model. Only one thread may use it at a time."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        safely = {"trust_remote_code": False, "local_files_only": True}
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        if not self.tokenizer.chat_template:
            raise InputError(f"The model in {folder} has no chat template.", "Choose a chat or instruct model.")
        self.device = device
        self.network: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype="auto", use_safetensors=True, **safely
        )
        self.network.to(self.device)
        if self.device.type == "cpu" and needs_widening(self.network.dtype):
            compute_in_float32(self.network)
        self.context: int = getattr(self.network.config.get_text_config(), "max_position_embeddings", _USUAL_CONTEXT)
        self._padding: int = self.tokenizer.pad_token_id or self.tokenizer.eos_token_id or 0
        markers = [re.escape(token) for token in self.tokenizer.get_added_vocab() if len(token.strip()) > 2]
        self._marker = re.compile("|".join(markers) or "(?!)")
        layers = transformers.DynamicCache(config=self.network.config)
        self._attends_to_all = (
            self.network.is_backend_compatible()
            and self.network.config._attn_implementation == "sdpa"
            and not any([*layers.is_sliding, *layers.is_linear])
        )
        """Whether every layer can see every earlier token, and obeys a mask. Others judge one prompt at a time."""
        self._known: tuple[Tokens, Any] = [], None
        """The last beginning that was read, and the network's attention cache after it."""
        self.encode("", "")  # A faulty template fails now.

    def encode(self, system: str, prompt: str, opening: str = "") -> Tokens:
        """A chat, up to the start of the model's reply. `opening` is put in the model's mouth."""
        # Text that spelled one of the template's markers could end its turn, and pose as the next one.
        prompt = self._marker.sub(lambda found: f"{found[0][0]} {found[0][1:]}", encodable(prompt))
        try:
            text = self._chat({"role": "system", "content": system}, {"role": "user", "content": prompt})
        except TemplateError:  # Some templates have no place for a system message.
            text = self._chat({"role": "user", "content": f"{system}\n\n{prompt}"})
        tokens: Tokens = self.tokenizer.encode(text + opening, add_special_tokens=False)
        return tokens

    @torch.inference_mode()
    def preferences(self, prompts: Sequence[Tokens], first: str, second: str) -> Iterator[dict[int, float]]:
        """The log-odds that each reply begins with the `first` word and not the `second`, by the prompt's position.

        Each prompt takes one forward pass, and the answers come a batch at a time.
        """
        words = [self.tokenizer.encode(word, add_special_tokens=False)[0] for word in (first, second)]
        shared = _shared([prompt[:-1] for prompt in prompts])
        ends = [prompt[len(shared) :] for prompt in prompts]
        for batch in _batches(ends, _JUDGED_TOKENS if self._attends_to_all else 0):
            pairs = self._last_logits(shared, [ends[position] for position in batch])[:, words].float()
            yield dict(zip(batch, (pairs[:, 0] - pairs[:, 1]).tolist(), strict=True))

    @torch.inference_mode()
    def replies(
        self, prompts: Sequence[Tokens], most_tokens: int, stop: str, seed: int, on_token: Callable[[int], None]
    ) -> Iterator[dict[int, str]]:
        """A sampled reply to each prompt, by its position, a batch at a time. `on_token` gets the count so far."""
        shared = _shared([prompt[:-1] for prompt in prompts])
        torch.manual_seed(seed)
        for batch in _batches(prompts, _WRITTEN_TOKENS, more=most_tokens):
            longest = max(len(prompts[position]) for position in batch)
            # The padding goes after the shared beginning, so that its cache suits every prompt.
            gaps = [(longest - len(prompts[position]), prompts[position][len(shared) :]) for position in batch]

            def count(tokens: torch.Tensor, scores: Any, start: int = longest, **_: Any) -> bool:
                on_token(tokens.shape[1] - start)
                return False

            written = self.network.generate(
                self._tensor([shared + [self._padding] * gap + end for gap, end in gaps]),
                attention_mask=self._tensor([[1] * len(shared) + [0] * gap + [1] * len(end) for gap, end in gaps]),
                cache=self._cache_after(shared, len(batch)),
                use_cache=True,
                max_new_tokens=most_tokens,
                do_sample=True,
                temperature=_TEMPERATURE,
                top_p=_TOP_P,
                pad_token_id=self._padding,
                stop_strings=stop or None,
                tokenizer=self.tokenizer,
                stopping_criteria=[count],
            )
            texts = self.tokenizer.decode(written[:, longest:], skip_special_tokens=True)
            yield dict(zip(batch, texts, strict=True))

    def _last_logits(self, shared: Tokens, ends: Sequence[Tokens]) -> torch.Tensor:
        """The logits after each of these ends of one beginning.

        The ends are read as a single row, which needs no padding. A mask lets each see only the beginning and itself.
        """
        inputs = {"cache": self._cache_after(shared, 1), "use_cache": True}
        if len(ends) > 1:
            owner = self._tensor([number for number, end in enumerate(ends) for _ in end])
            own = (owner[:, None] == owner).tril()
            inputs["attention_mask"] = torch.cat([own.new_ones(len(own), len(shared)), own], dim=1)[None, None]
            inputs["position_ids"] = (len(shared) + own.sum(dim=1) - 1)[None]
        last = self._tensor(list(map(len, ends))).cumsum(dim=0) - 1
        return self.network(self._tensor([list(chain(*ends))]), logits_to_keep=last, **inputs).logits[0]

    def _chat(self, *messages: dict[str, str]) -> str:
        text: str = self.tokenizer.apply_chat_template(
            list(messages),
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=_FIXED_DAY + self.tokenizer.get_chat_template(),
        )
        return text

    def _cache_after(self, beginning: Tokens, copies: int) -> Any:
        """The attention cache after a beginning, for a batch. What it shares with the last one is not read again."""
        known, cache = self._known
        kept = len(_shared([known, beginning]))
        self._known = [], None  # The cache is changed in place, so it must not be used again if this is interrupted.
        if kept < len(known) and not self._attends_to_all:
            kept, cache = 0, None
        elif kept < len(known):
            cache.crop(kept - len(known))
        for start in range(kept, len(beginning), _LONGEST_STEP):
            piece = self._tensor([beginning[start : start + _LONGEST_STEP]])
            cache = self.network(piece, cache=cache, use_cache=True, logits_to_keep=1).cache
        if not beginning:
            return None
        self._known = beginning, cache
        repeated = copy.deepcopy(cache)
        repeated.reorder_cache(self._tensor([0] * copies))
        return repeated

    def _tensor(self, numbers: Sequence[Any]) -> torch.Tensor:
        return torch.tensor(numbers, device=self.device)


def _shared(prompts: Sequence[Tokens]) -> Tokens:
    """The tokens that all of these begin with."""
    return [same[0] for same in takewhile(lambda column: len(set(column)) == 1, zip(*prompts, strict=False))]


def _batches(prompts: Sequence[Tokens], most_tokens: int, more: int = 0) -> Iterator[list[int]]:
    """The positions of the prompts, in batches of at least one. Each prompt may grow by `more` tokens."""
    batch: list[int] = []
    tokens = 0
    for position, prompt in enumerate(prompts):
        if batch and tokens + len(prompt) + more > most_tokens:
            yield batch
            batch, tokens = [], 0
        batch.append(position)
        tokens += len(prompt) + more
    if batch:
        yield batch
