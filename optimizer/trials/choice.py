"""From settings to open clients."""

from optimizer.base.errors import InputError
from optimizer.clients.protocol import Client
from optimizer.clients.registry import default_client, open_client
from optimizer.trials.settings import ClientSettings


def open_clients(settings: ClientSettings) -> tuple[Client, ...]:
    """The clients that the settings name, else the default one."""
    specs = tuple(dict.fromkeys(settings.client)) or (default_client(),)
    if settings.model and len(specs) > 1:
        raise InputError("--model sets the model of a single client.", "Write each as --client NAME:MODEL.")
    clients = (open_client(spec, settings.model, options_for(spec, settings)) for spec in specs)
    return tuple({client.info.label: client for client in clients}.values())


def options_for(spec: str, settings: ClientSettings, *, scoped_only: bool = False) -> dict[str, str]:
    """The options with this client's `CLIENT:` prefix and, unless `scoped_only`, those with none."""
    options = {}
    for key, value in settings.client_option.items():
        scope, _, bare = key.partition(":")
        if not bare and not scoped_only:
            options[key] = value
        elif bare and scope == spec.partition(":")[0]:
            options[bare] = value
    return options
