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
