"""The local model as a client: it is fetched and loaded when first needed, and then judges and writes in batches."""

from __future__ import annotations

import importlib.util
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from optimizer.base.digest import digest
from optimizer.base.errors import InputError, Interrupted, MeasureError
from optimizer.base.monitor import Monitor, Progress
from optimizer.base.text import clip
from optimizer.clients.events import Event, Failed
from optimizer.clients.local import DEFAULT_MODEL, judge
from optimizer.clients.local.judge import Calibration, Pair
from optimizer.clients.local.memory import TRY_SMALLER, require_memory
from optimizer.clients.protocol import Client, ClientInfo, Spawn, Task
from optimizer.clients.settings import refuse_unknown

if TYPE_CHECKING:
    from optimizer.clients.local.model import ChatModel

_USABLE_SHARE = 0.7
"""A model that gets fewer of the sample requests right is little better than chance."""

_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class ReplyForm:
    """What is known of a reply before it is written."""

    opening: str = ""
    """The reply is made to begin with this."""
    ending: str = ""
    """It is stopped at this."""
    most_tokens: int = 800


class LocalClient:
    login_hint = ""

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        from optimizer.clients.local.files import ModelFiles

        self.files = ModelFiles(name)
        version = digest(judge.version(), self.files.fingerprint())[:12]
        self.info = ClientInfo(name="local", model=name, version=version, evidence="local", options=dict(options))
        self.warning = ""
        """Set by `judge` where the model is too weak to trust."""
        self._model: ChatModel | None = None
        self._calibration = judge.FITTED if name == DEFAULT_MODEL else None

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return scratch / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        yield Failed("rejected", "A local model is no agent, so it has no sessions. It only judges and writes.")

    def fetch(self, monitor: Monitor, *, agreed: bool) -> Path:
        """The model's folder. If the model is not here yet, the user is asked, unless they have `agreed` already."""
        return self.files.folder or self.files.download(monitor, agreed=agreed)

    def judge(self, pairs: Sequence[Pair], monitor: Monitor) -> Iterator[Mapping[Pair, float | Failed]]:
        """The log-odds that each pair's skill is wanted, a batch at a time."""
        with self._using(monitor) as model:
            calibration = self._calibration or self._calibrate(model)
            lengths = {pair: len(judge.encode(model, pair)) for pair in pairs}
            yield {pair: _too_long(model, length) for pair, length in lengths.items() if length > model.context}
            for batch in judge.preferences(model, [pair for pair in pairs if lengths[pair] <= model.context]):
                yield {pair: calibration.log_odds(preference) for pair, preference in batch.items()}

    def write(
        self, system: str, prompts: Sequence[str], form: ReplyForm, seed: int, monitor: Monitor
    ) -> Iterator[Mapping[int, str | Failed]]:
        """A reply to each prompt, by its position, a batch at a time. Equal prompts get different replies."""

        def on_token(done: int) -> None:
            if monitor.cancelled.is_set():
                raise Interrupted
            monitor.progress(Progress(phase="Writing, in tokens", done=done, total=form.most_tokens))

        with self._using(monitor) as model:
            encoded = [model.encode(system, prompt, form.opening) for prompt in prompts]
            if (needed := max(map(len, encoded)) + form.most_tokens) > model.context:
                yield dict.fromkeys(range(len(prompts)), _too_long(model, needed))
                return
            on_token(0)
            for batch in model.replies(encoded, form.most_tokens, form.ending, seed, on_token):
                yield {position: form.opening + text for position, text in batch.items()}

    def _calibrate(self, model: ChatModel) -> Calibration:
        self._calibration, right = judge.calibrate(model)
        if right < _USABLE_SHARE * len(judge.SAMPLES):
            self.warning = (
                f"This model judged only {right} of {len(judge.SAMPLES)} easy sample requests right, "
                "so its estimate is near chance. Try a larger model."
            )
        return self._calibration

    @contextmanager
    def _using(self, monitor: Monitor) -> Iterator[ChatModel]:
        """Call `fetch` first."""
        with _one_at_a_time:
            try:
                if self._model is None:
                    monitor.progress(Progress(phase=f"Loading {self.info.model}", done=0, total=1))
                    folder = self.fetch(monitor, agreed=False).resolve()
                    self._model = _load(self.files.name, folder, self.info.options.get("device"), self.info.version)
                yield self._model
            except (MemoryError, RuntimeError) as error:
                # Torch has no one class for this: it differs between processors and makes of GPU.
                if not isinstance(error, MemoryError) and "memory" not in str(error):
                    raise
                on_cpu = (
                    "" if self.info.options.get("device") == "cpu" else " On a GPU, try --client-option device=cpu."
                )
                raise MeasureError(f"{self.info.model} ran out of memory.", TRY_SMALLER + on_cpu) from error


@lru_cache(maxsize=1)
def _load(name: str, folder: Path, device: str | None, version: str | None) -> ChatModel:
    """The last model stays loaded, so that the service's next job need not wait for it."""
    from jinja2 import TemplateError
    from safetensors import SafetensorError

    from optimizer.clients.local.files import weights_size
    from optimizer.clients.local.model import ChatModel, choose_device

    chosen = choose_device(device)
    if chosen.type == "cpu":
        require_memory(name, weights_size(folder), loading=True)
    try:
        return ChatModel(folder, chosen)
    except (ValueError, OSError, ImportError, SafetensorError, TemplateError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(f"{name} needs code of its own, which is never run.", "Choose another model.") from error
        raise InputError(
            f"{name} could not be loaded: {clip(str(error), 300)}",
            f"Check that {folder} holds a whole chat model. If it is damaged, delete it and download it again.",
        ) from error


def _too_long(model: ChatModel, tokens: int) -> Failed:
    return Failed("too_long", f"It needs {tokens:,} tokens, and the model's context has {model.context:,}.")


def create(model: str | None, options: Mapping[str, str]) -> Client:
    refuse_unknown("local", options, ("device",))
    if missing := [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]:
        raise MeasureError(
            f"The local client needs {' and '.join(missing)}, which the base install leaves out.",
            'In the project\'s clone, run `pip install ".[local]"`, or `python3 scripts/demo.py --local`.',
        )
    return LocalClient(model or DEFAULT_MODEL, options)
