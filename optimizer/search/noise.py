"""How much a client's repeats disagree, as far as a search has repeated anything."""

from collections.abc import Iterable
from typing import NamedTuple

from optimizer.trials.measurements import Cell, Measurements, V

_NOISY_SHARE = 0.2


class Noise(NamedTuple):
    repeated: int
    """The cells that have two known trials."""
    disagreed: int
    """Those whose first two differ. Later repeats may be run only where these do, so they would overstate it."""

    @classmethod
    def of(cls, cells: Iterable[Cell[V]], *tables: Measurements[V]) -> "Noise":
        """A cell's trials may lie in several rounds."""
        repeated = (cell for cell in cells if sum(len(table.sessions(cell)) for table in tables) > 1)
        outcomes = ([outcome for table in tables for outcome in table.known(cell)] for cell in repeated)
        differ = [known[0] != known[1] for known in outcomes if len(known) > 1]
        return cls(len(differ), sum(differ))

    @property
    def share(self) -> float:
        """It is also the variance that chance gives the change on one query."""
        return self.disagreed / self.repeated if self.repeated else 0

    @property
    def is_high(self) -> bool:
        """Even a steady client has the odd query that wavers."""
        return self.disagreed > 1 and self.share >= _NOISY_SHARE
