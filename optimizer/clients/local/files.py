"""Find a model's files in a folder or in the hub's cache, and download them once the user agrees."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hub
from huggingface_hub import errors as hub_errors
from tqdm import tqdm

from optimizer.base.digest import digest
from optimizer.base.errors import InputError, Interrupted, MeasureError
from optimizer.base.monitor import Monitor, Progress
from optimizer.clients.environment import expand_home
from optimizer.clients.local import DEFAULT_MODEL
from optimizer.clients.local.memory import gigabytes, require_memory

_CONFIG = "config.json"
_WEIGHTS = "model*.safetensors"
_INDEX = "model.safetensors.index.json"
_WANTED = (_WEIGHTS, "*.json", "*.jinja", "*.model", "merges.txt", "vocab.txt")
"""Weights in any other format can hold code, so they are never taken."""
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_MEGABYTE = 10**6
_SAMPLED_BYTES = 2**20
_CHOOSE = f"Give a chat model's name on the Hugging Face hub, such as local:{DEFAULT_MODEL}, or its folder."


class ModelFiles:
    """`name` is a folder if there is one of that name, and otherwise a name on the hub."""

    def __init__(self, name: str) -> None:
        self.name = name
        path = expand_home(name)
        self.own_folder = path if path.is_dir() else None
        if self.own_folder and (missing := _missing_from(path)):
            next_step = "Give the folder of a transformers model with safetensors weights. For a GGUF file, start a "
            raise InputError(
                f"The folder {name} has no {missing}.", next_step + "server, and use --client openai:MODEL."
            )
        if not self.own_folder and not _HUB_NAME.fullmatch(name):
            raise InputError(f"{name!r} is neither a folder nor a model's name on the hub.", _CHOOSE)

    @property
    def folder(self) -> Path | None:
        """Where the model is. None until it has been downloaded whole."""
        if self.own_folder:
            return self.own_folder
        with self._wording_errors():
            config = hub.try_to_load_from_cache(self.name, _CONFIG)
        return Path(config).parent if isinstance(config, str) and not _missing_from(Path(config).parent) else None

    def fingerprint(self) -> str:
        """A hash that changes when a folder's model is trained again. It is empty for a name on the hub."""
        if not self.own_folder:
            return ""
        samples = []
        for file in sorted(each for each in self.own_folder.iterdir() if each.is_file() and _is_wanted(each.name)):
            with file.open("rb") as stream:
                stream.seek(max(file.stat().st_size // 2 - _SAMPLED_BYTES, 0))
                samples.append([file.name, digest(stream.read(2 * _SAMPLED_BYTES).hex())])
        return digest(samples)

    def download(self, monitor: Monitor, *, agreed: bool) -> Path:
        """Ask first, unless the user has `agreed` already. Files that are here are not fetched again."""
        with self._wording_errors():
            files = self._listed()
            missing = [each for each in files if each.will_download]
            size, cache = sum(each.file_size or 0 for each in missing), Path(hub.constants.HF_HUB_CACHE)
            require_memory(self.name, sum(each.file_size or 0 for each in files), loading=False)
            _require_room(cache, size)
            amount = f"{self.name} ({gigabytes(size)}) from the Hugging Face hub into {cache}"
            if not agreed and not monitor.ask(f"Download {amount}?"):
                raise InputError(
                    f"The local model is not on this machine. Using it means downloading {amount}.",
                    "Pass --yes to agree, or give a model's folder as --client local:FOLDER.",
                )
            monitor.note(f"Downloading {amount}.")
            bar = _progress_bar(monitor, size)
            # The weights come last, so that a folder which has them is whole.
            for each in sorted(files, key=lambda each: fnmatchcase(each.filename, _WEIGHTS)):
                path = hub.hf_hub_download(self.name, each.filename, tqdm_class=bar)
        return Path(path).parent

    def _listed(self) -> Sequence[hub.DryRunFileInfo]:
        names = [each.rfilename for each in hub.model_info(self.name).siblings or () if _is_wanted(each.rfilename)]
        if _CONFIG not in names or not any(fnmatchcase(name, _WEIGHTS) for name in names):
            raise InputError(f"{self.name} is no transformers model with safetensors weights.", _CHOOSE)
        return [hub.hf_hub_download(self.name, name, dry_run=True) for name in names]

    @contextmanager
    def _wording_errors(self) -> Iterator[None]:
        try:
            yield
        except hub_errors.GatedRepoError as error:
            next_step = "Accept its terms on its page, and log in with `hf auth login`."
            raise InputError(f"The hub gives {self.name} only to those who have asked for it.", next_step) from error
        except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
            raise InputError(f"There is no folder {self.name}, and the hub has no such model.", _CHOOSE) from error
        except (httpx2.HTTPError, hub_errors.LocalEntryNotFoundError, hub_errors.OfflineModeIsEnabled) as error:
            raise MeasureError(
                f"Could not download {self.name} from the Hugging Face hub ({str(error).strip().splitlines()[0]}).",
                "Check the network and that HF_HUB_OFFLINE is unset, and run the same command again. Or copy the "
                "model's folder to this machine, and pass --client local:FOLDER.",
            ) from error


def weights_size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob(_WEIGHTS))


def _is_wanted(name: str) -> bool:
    return "/" not in name and any(fnmatchcase(name, pattern) for pattern in _WANTED)


def _missing_from(folder: Path) -> str | None:
    """The first file that a model needs and this folder lacks."""
    weights = ["model.safetensors"]
    if (folder / _INDEX).is_file():
        try:
            weights = sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))
        except (ValueError, LookupError, TypeError, AttributeError):
            return f"readable {_INDEX}"
    return next((name for name in (_CONFIG, *weights) if not (folder / name).is_file()), None)


def _require_room(cache: Path, size: int) -> None:
    free = shutil.disk_usage(next(each for each in (cache, *cache.absolute().parents) if each.exists())).free
    if free < size:
        raise InputError(
            f"The model needs {gigabytes(size)} of disk in {cache}, and {gigabytes(free)} is free.",
            "Free some space, or set HF_HOME to a folder on a larger disk.",
        )


def _progress_bar(monitor: Monitor, size: int) -> Any:
    """A class for the hub to count bytes with. It shows them through the monitor, as one bar for all the files."""
    done = 0

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})

        def update(self, n: int = 1) -> None:
            nonlocal done
            if monitor.cancelled.is_set():
                raise Interrupted
            done += n
            monitor.progress(Progress(phase="Downloading, in MB", done=done // _MEGABYTE, total=size // _MEGABYTE))

        def update_transfer(self, *_: Any, **__: Any) -> None:
            """Without this method, the hub would make a second bar, and every byte would count twice."""

        set_transfer_postfix_str = update_transfer

    return Bar
