"""What a run could spend."""

from rich.console import Console

from optimizer.base.monitor import Plan
from optimizer.reports import words


def render(plan: Plan, console: Console) -> None:
    for client in plan.clients:
        if client.max_trials:
            cost = f"about {words.dollars(client.max_usd)}" if client.max_usd else "cost not known yet"
            trials = words.count(client.max_trials, "trial")
            console.print(f"Plan: at most {trials} on {client.client}, with the control and before retries; {cost}.")
    if plan.max_writer_calls:
        console.print(f"Plan: at most {words.count(plan.max_writer_calls, 'writer call')}.")
    if not plan.max_trials and not plan.max_writer_calls:
        console.print("Plan: no paid trial and no writer call.")
