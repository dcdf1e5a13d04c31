"""How every report words numbers, clients, costs and commands."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from optimizer.base.commands import command as command
from optimizer.base.commands import short_path as short_path
from optimizer.base.text import count as count
from optimizer.base.text import printable as printable
from optimizer.base.text import some as some

if TYPE_CHECKING:  # `lint` prints through this module, and should not wait for these.
    from optimizer.clients.protocol import ClientInfo
    from optimizer.trials.budget import ClientSpend, Spend
    from optimizer.trials.triggers import QueryResult

_EVIDENCE = {
    "client": "Activation was read from the client's own trace.",
    "api": "These results are the API's, and not an agent product's.",
    "offline": "This is an offline estimate from the text alone, and not an agent's behaviour.",
    "local": "This is a local model's estimate from the name and description, and not an agent's behaviour.",
}


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.0%}"


def points(share: float | None) -> str:
    """A difference of two shares, in percentage points with its sign."""
    return "n/a" if share is None else f"{round(share * 100):+d}"


def queries(number: int) -> str:
    return count(number, "query", "queries")


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def moment(created: str) -> str:
    """An ISO time, to the minute."""
    return created[:16].replace("T", " ")


def fixes_and_breaks(fixed: int, broken: int) -> str:
    """Such as "fixes 1 query and breaks none"."""
    if not fixed:
        return f"fixes no query and breaks {broken:,}" if broken else "neither fixes nor breaks a query"
    return f"fixes {queries(fixed)} and breaks {f'{broken:,}' if broken else 'none'}"


def client_line(client: ClientInfo) -> str:
    details = [f"version {client.version}"] if client.version and client.paid else []
    details += [f"{key}={value}" for key, value in client.options.items()]
    return client.label + (f" ({', '.join(details)})" if details else "")


def estimate_among(clients: Iterable[ClientInfo]) -> str:
    """What to call the estimate of these clients, after "the"."""
    return " and the ".join(dict.fromkeys(client.estimate for client in clients if not client.paid))


def evidence_line(client: ClientInfo) -> str:
    """What this client's results rest on, and how its trials differ from daily use."""
    return " ".join((_EVIDENCE[client.evidence], *client.notes))


def evidence_of(query: QueryResult) -> list[str]:
    """How the skill was seen to load, what the agent did instead, and why any trial failed."""
    loads = [f"{kind.replace('_', ' ')} ×{times}" for kind, times in query.evidence.items()]
    if query.probability is not None:
        taken = (f"{name} would load" for name in query.neighbours)
        return [f"probability {query.probability:.2f}", *taken]
    return [*loads, *query.instead, *query.failures]


def spent_lines(spend: Spend | None) -> list[str]:
    """What a run cost: in all, by client where it had several, and with its earlier parts where it was resumed."""
    if not spend or not (spend.trials or spend.cached or spend.writer_calls or spend.whole_run):
        return []
    lines = [f"Spent: {spend_line(spend)}."]
    if len(spend.clients) > 1:
        lines += [f"On {label}: {spend_line(share)}." for label, share in spend.clients.items()]
    if spend.whole_run:
        lines.append(f"The whole run, with the parts before it was resumed: {spend_line(spend.whole_run)}.")
    return lines


def spend_line(spend: ClientSpend) -> str:
    parts = [count(spend.trials, "new trial" if spend.cached else "trial")]
    if spend.cached:
        parts.append(f"{spend.cached:,} from the journal")
    if spend.writer_calls:
        parts.append(count(spend.writer_calls, "writer call"))
    if spend.tokens:
        parts.append(count(spend.tokens, "token"))
    if spend.usd is not None:
        parts.append(f"about {dollars(spend.usd)}" if spend.usd_estimated else dollars(spend.usd))
    elif spend.trials or spend.writer_calls:
        parts.append("cost unknown")
    return ", ".join(parts)
