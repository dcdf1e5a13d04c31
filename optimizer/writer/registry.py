"""The writer that goes with a client."""

from optimizer.clients.protocol import Client
from optimizer.trials.runner import Runner
from optimizer.writer.model import ModelWriter
from optimizer.writer.offline import OfflineWriter
from optimizer.writer.protocol import Writer


def open_writer(client: Client, runner: Runner, seed: int = 0) -> Writer:
    """Any model client is a writer, paid for through `runner`. It costs nothing until it is asked."""
    return ModelWriter(client, runner) if client.info.paid else OfflineWriter(seed)
