"""Stands in for a client's process, with recorded output."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Replay:
    output: Sequence[str]
    code: int = 0
    stderr: str = ""

    def lines(self):
        return iter(self.output)

    def wait(self):
        return self.code


def launch_of(client, task):
    """How the client would start its process for this task."""
    launches = []
    list(client.events(task, lambda launch: launches.append(launch) or Replay([])))
    return launches[0]
