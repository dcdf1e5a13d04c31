"""The next step after an `eval`, for the terminal and the page."""

from optimizer.jobs.evaluate import EvalResult
from optimizer.reports import words

_REWORDING_HELPS = frozenset({"too_narrow", "too_broad"})


def after_eval(result: EvalResult) -> str:
    skill = result.skill.path
    if any(each.error or each.confusion.unknown for each in result.results):
        return "Run the same command again to measure what is unknown. Only those trials are paid for."
    if not any(each.client.paid for each in result.results):
        return f"Measure it on a real agent: {words.command('eval', skill, '--client', 'claude-code')}"
    if any(notice.code in _REWORDING_HELPS for notice in result.diagnosis):
        return f"Search for a better description: {words.command(skill)}"
    if result.diagnosis:
        return result.diagnosis[0].next_step
    return f"Every query passed. Keep it so: {words.command('check', skill, '--update-baseline')}"
