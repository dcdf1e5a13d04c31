"""What clients show of candidates. A longer text may pass a listing budget where the original did not."""

from collections.abc import Iterator

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import AgentCli, Listing
from optimizer.search.preparation import Setup
from optimizer.trials.listing import describe
from optimizer.trials.preflight import listing_of
from optimizer.trials.runner import Runner


def why_unshown(runner: Runner, setup: Setup, text: str) -> str:
    """Why no word of this text would reach some client's model, if so. Its trials would measure the name alone."""
    skill = setup.skill.with_description(text)
    for client, _, listing in _listings(runner, setup, text):
        if not (shown := describe(listing, skill)).shown:
            return f"{client} would not show it, at {len(text)} characters. {shown.cause}"
    return ""


def cuts_of_winner(runner: Runner, setup: Setup, winner: str) -> list[Notice]:
    """What a client leaves out, of the winner or of the neighbours that it crowds."""
    notices = []
    for client, before, after in _listings(runner, setup, winner):
        if (shown := describe(after, setup.skill.with_description(winner))).status != "full":
            message = f"{client} shows {len(shown.shown)} of the new description's {len(winner)} characters."
            notices.append(Notice(code="winner_cut", message=f"{message} {shown.cause}", next_step=shown.cure))
        if lost := [n for n in setup.neighbours if before.entries.get(n.name) and not after.entries.get(n.name)]:
            names = ", ".join(neighbour.name for neighbour in lost)
            message = f"With the new description, {client} has no room left for that of {names}."
            notices.append(Notice(code="neighbour_cut", message=message, next_step=describe(after, lost[0]).cure))
    return notices


def _listings(runner: Runner, setup: Setup, text: str) -> Iterator[tuple[str, Listing, Listing]]:
    """Each client's label, with its listing under the original and under a longer text. Looking costs nothing."""
    if len(text) <= len(setup.skill.description):
        return
    stage = setup.stage.with_descriptions({setup.skill.name: text})
    for client, seen in zip(runner.clients, setup.listings, strict=True):
        if seen and isinstance(client, AgentCli):
            try:
                yield client.info.label, listing_of(runner, client, setup.stage), listing_of(runner, client, stage)
            except MeasureError:
                continue  # The trials measure whatever is shown, so a verdict stands without this.
