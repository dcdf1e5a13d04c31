"""Which clients a job uses, and which of them writes."""

from collections.abc import Sequence

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.clients.protocol import Client
from optimizer.clients.registry import default_client, open_client
from optimizer.clients.settings import UnknownOption
from optimizer.trials.settings import ClientSettings


def open_clients(settings: ClientSettings) -> tuple[Client, ...]:
    """The clients that the settings name, else the default one."""
    specs = tuple(dict.fromkeys(settings.client)) or (default_client(),)
    if settings.model and len(specs) > 1:
        raise InputError("--model sets the model of a single client.", "Write each as --client NAME:MODEL.")
    clients = [open_among(spec, settings.model, settings, several=len(specs) > 1) for spec in specs]
    require_options_taken(clients, settings)
    return tuple({client.info.label: client for client in clients}.values())


def deciding_clients(clients: Sequence[Client], monitor: Monitor) -> tuple[Client, ...]:
    """The clients whose trials may decide on a change. An estimate has no say beside a real client."""
    paid = tuple(client for client in clients if client.info.paid)
    for client in clients:
        if paid and client not in paid:
            monitor.note(f"The {client.info.estimate} has no say beside a real client, so this run leaves it out.")
    return paid or tuple(clients)


def open_writer_client(spec: str | None, clients: Sequence[Client], settings: ClientSettings) -> Client:
    """The client that `--writer` names. By default it is the first of `clients` that is paid, or else has a model."""
    if spec is None:
        return max(clients, key=lambda client: (client.info.paid, client.info.has_model))
    for client in clients:
        if spec in (client.info.name, client.info.label):
            return client
    if any(client.info.name == spec.partition(":")[0] for client in clients):
        return open_among(spec, None, settings, several=len(clients) > 1)
    return open_client(spec, None, _options_for(spec, settings, scoped_only=True))


def open_among(spec: str, model: str | None, settings: ClientSettings, *, several: bool) -> Client:
    """Among `several` clients, an option with no prefix goes only to those that have it."""
    options = _options_for(spec, settings)
    while True:
        try:
            return open_client(spec, model, options)
        except UnknownOption as error:
            if not several or error.key not in settings.client_option:
                raise
            del options[error.key]


def require_options_taken(clients: Sequence[Client], settings: ClientSettings) -> None:
    for key in settings.client_option:
        if ":" not in key and not any(key in client.info.options for client in clients):
            raise InputError(
                f"None of these clients has the option {key!r}.", f"Give it as CLIENT:{key} to see what one takes."
            )


def _options_for(spec: str, settings: ClientSettings, *, scoped_only: bool = False) -> dict[str, str]:
    """The options with this client's `CLIENT:` prefix and, unless `scoped_only`, those with none."""
    options = {}
    for key, value in settings.client_option.items():
        scope, _, bare = key.partition(":")
        if not bare and not scoped_only:
            options[key] = value
        elif bare and scope == spec.partition(":")[0]:
            options[bare] = value
    return options


def client_names(settings: ClientSettings) -> list[str]:
    """The names of the clients that `open_clients` would open."""
    return [spec.partition(":")[0] for spec in settings.client] or [default_client()]
