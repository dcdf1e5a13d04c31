"""What a run is likely to spend, and the most that it can. The user reads this before agreeing."""

from collections.abc import Iterator

from optimizer.base.monitor import ClientPlan, Plan
from optimizer.reports import words
from optimizer.reports.blocks import Notices, Paragraph, Report

_FAR_APART = 3
"""Where the most is this many times the likely, the plan says why."""
_WORST_SEARCH = "every candidate meets every query, and each that differs is run again"
_WORST_CASES = {
    "optimize": _WORST_SEARCH,
    "catalog": _WORST_SEARCH,
    "check": "every query that could change is measured, fails, and is run again",
}


def report(plan: Plan) -> Report:
    first, *rest = plan_lines(plan)
    rest += ["--max-trials and --max-cost set a firm limit."] if _worst_case(plan) else []
    lines = [f"Plan: {first}", *(f"      {line}" for line in rest)]
    return Report(plan, conclusion=[*map(Paragraph, lines), Notices(plan.notices)])


def plan_lines(plan: Plan) -> Iterator[str]:
    """The plan's sentences, for the terminal and the app. Its notices are not among them."""
    clients = [client for client in plan.clients if client.max_trials]
    for client in clients:
        trials = _amount(client.likely_trials, client.max_trials, "trial" if client.own_server else "paid trial")
        yield f"{trials} on {_model(client)}. {_cost(client)}"
    if plan.max_writer_calls:
        calls, writer = _amount(plan.likely_writer_calls, plan.max_writer_calls, "writer call"), plan.writer
        yield f"{calls} on {_model(writer)}. {_cost(writer)}" if writer else f"{calls}."
    payers = len(clients) + bool(plan.max_writer_calls)
    if not payers:
        yield "This is free, with no paid trial or paid writer call."
    if payers > 1 and plan.max_usd:
        yield f"In all, {_dollars(plan.likely_usd, plan.max_usd)}."
    if plan.cached_trials:
        yield f"The journal already has {words.count(plan.cached_trials, 'trial')}, which will not be paid for again."
    if clients:
        yield "The trials include the control, which proves that a load can be seen, and leave out any retries."
    if worst_case := _worst_case(plan):
        yield f"The most is for the worst case, in which {worst_case}."


def _worst_case(plan: Plan) -> str | None:
    return _WORST_CASES.get(plan.job) if 0 < plan.likely_trials * _FAR_APART <= plan.max_trials else None


def _amount(likely: int, most: int, noun: str) -> str:
    if 0 < likely < most:
        return f"Likely {words.count(likely, noun)}, and at most {most:,},"
    return f"At most {words.count(most, noun)}"


def _model(client: ClientPlan) -> str:
    if client.client.startswith("command:"):  # What follows the colon is the user's program, and not a model.
        return client.client
    if not client.model:
        return f"{client.client} with its default model"
    return f"{client.client.removesuffix(f':{client.model}')} with the model {client.model}"


def _cost(client: ClientPlan) -> str:
    if client.max_usd:
        return f"That costs {_dollars(client.likely_usd, client.max_usd)}."
    if client.own_server:
        return "That costs what your server charges, if anything."
    return "The cost is not known until a run reports a price."


def _dollars(likely: float | None, most: float) -> str:
    if likely and words.dollars(likely) != words.dollars(most):
        return f"about {words.dollars(likely)}, and up to about {words.dollars(most)}"
    return f"up to about {words.dollars(most)}"
