"""How every report words its numbers and commands."""

import os
import shlex
import subprocess
from pathlib import Path

from optimizer.clients.protocol import ClientInfo
from optimizer.scoring.intervals import Interval
from optimizer.trials.budget import ClientSpend
from optimizer.trials.triggers import QueryResult

_EVIDENCE = {
    "client": "Activation was read from the client's own trace.",
    "api": "These results are the API's, and not an agent product's.",
    "offline": "This is an offline estimate from the text alone, and not an agent's behaviour.",
}


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.0%}"


def span(interval: Interval | None) -> str:
    return "" if interval is None else f"{interval[0]:.0%} to {interval[1]:.0%}"


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def moment(created: str) -> str:
    return created[:16].replace("T", " ")


def client_line(client: ClientInfo) -> str:
    details = [f"version {client.version}"] if client.version and client.paid else []
    details += [f"{key}={value}" for key, value in client.options.items()]
    return client.label + (f" ({', '.join(details)})" if details else "")


def evidence_line(client: ClientInfo) -> str:
    return " ".join((_EVIDENCE[client.evidence], *client.notes))


def spend_line(spend: ClientSpend) -> str:
    parts = [count(spend.trials, "paid trial")]
    parts += [f"{spend.cached:,} from the journal"] if spend.cached else []
    parts += [count(spend.writer_calls, "writer call")] if spend.writer_calls else []
    parts += [count(spend.tokens, "token")] if spend.tokens else []
    if spend.usd is not None:
        parts.append(("about " if spend.usd_estimated else "") + dollars(spend.usd))
    elif spend.trials or spend.writer_calls:
        parts.append("cost unknown")
    return ", ".join(parts)


def tally(query: QueryResult) -> str:
    """Triggered trials of the known ones, with the unknown ones beside."""
    unknown = f" +{query.unknown} unknown" if query.unknown else ""
    return f"{query.triggered}/{query.triggered + query.not_triggered}{unknown}"


def outcome_word(query: QueryResult) -> str:
    if query.passed is None:
        return "unknown"
    return "pass" if query.passed else "missed" if query.should_trigger else "false"


def evidence_of(query: QueryResult) -> list[str]:
    loads = [f"{kind.replace('_', ' ')} ×{times}" for kind, times in query.evidence.items()]
    return [*loads, *query.instead, *query.failures]


def short_path(path: Path) -> str:
    """Relative to the current folder, where it is under it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def command(*words: str | Path) -> str:
    """A command of this program, quoted so that it can be pasted into the user's shell."""
    argv = ["optimize-description", *(short_path(word) if isinstance(word, Path) else word for word in words)]
    return subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)
