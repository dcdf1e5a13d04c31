"""How the terminal and the page word a search: its verdict, its gain, each candidate's fate and the next step."""

from collections.abc import Mapping

from optimizer.jobs.optimize import Candidate, OptimizeResult
from optimizer.reports import words
from optimizer.search.outcome import Gain

_FATES: Mapping[str, str] = {
    "original": "the original",
    "winner": "winner",
    "refused": "refused untried",
    "worse_on_train": "worse on train",
    "beaten": "not chosen",
    "within_noise": "lead within the noise",
    "hurts_client": "makes a client worse",
    "takes_neighbour": "takes from neighbours",
    "not_repeated": "failed the re-run",
}
_REWORDING_HELPS = frozenset({"too_narrow", "too_broad"})


def headline(result: OptimizeResult) -> str:
    if result.verdict == "kept":
        return _why_kept(result)
    if result.verdict == "draft":
        found = "a better" if result.goal == "better" else "a shorter"
        return f"The offline estimate found {found} description. No agent has seen it."
    if result.verdict == "confirmed":
        return "The new description is better: a paired test of fresh trials passes at 5%."
    if result.goal != "better":
        lengths = f"{len(result.description)} characters, down from {len(result.original)}"
        return f"The new description has {lengths}. It did no worse, and fresh trials show no loss beyond the noise."
    doubt = "its queries are worn and cannot" if result.worn else "there are too few queries to"
    return f"The new description's lead held on fresh trials, but {doubt} prove it."


def gain_lines(result: OptimizeResult) -> list[str]:
    if (gain := result.gain) is None:
        return []
    queries = words.count(gain.queries, *(f"{_source(gain)} {noun}" for noun in ("query", "queries")))
    if result.verdict == "draft":
        return [f"On the estimate, balanced accuracy moves by {points(gain.measured)} points over {queries}."]
    lines = [
        f"Gain in balanced accuracy: {points(gain.value)} points "
        f"(95% interval {points(gain.low)} to {points(gain.high)})."
    ]
    ties = f"; the other {gain.queries - gain.rerun} had tied" if gain.rerun < gain.queries else ""
    share = f"{gain.rerun} of {queries}" if ties else queries
    lines.append(f"{words.count(gain.trials, 'fresh trial')} on {share} gave {points(gain.measured)}{ties}.")
    if points(gain.value) != points(gain.measured):
        lines[-1] += " The gain is set lower, as the same queries chose the winner."
    if len(gain.by_client) > 1:
        lines.append("By client: " + ", ".join(f"{name} {points(lead)}" for name, lead in gain.by_client.items()) + ".")
    if result.goal == "better":
        corrected = f", corrected for {gain.compared} candidates" if gain.compared > 1 else ""
        p = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.3f}"
        lines.append(
            f"Paired test over {words.count(gain.groups, 'group')}: {p}{corrected}. To confirm takes 0.05 or less."
        )
    elif gain.low < 0:
        lines.append(f"A set of this size could have missed a loss of up to {-gain.low * 100:.0f} points.")
    return lines


def points(share: float) -> str:
    return f"{round(share * 100):+d}"


def fate(candidate: Candidate) -> str:
    return _FATES[candidate.status]


def score(value: float | None, at_most: float | None) -> str:
    """A score, or its ceiling where the schedule stopped before it was known."""
    if value is not None:
        return words.percent(value)
    return "–" if at_most is None or at_most >= 1 else f"≤ {words.percent(at_most)}"


def next_step(result: OptimizeResult) -> str:
    if result.verdict == "kept":
        return _after_kept(result)
    run_dir = result.run_dir or "RUN_DIR"
    if result.verdict == "draft":
        real = words.command(result.skill.path, "--client", "claude-code")
        return f"Search on a real agent with `{real}`, or read the draft and take it: {words.command('apply', run_dir)}"
    if result.applied:
        return f"SKILL.md has the new description. To take it back: {words.command('apply', run_dir, '--undo')}"
    if result.drafted:
        return f"Read the drafted queries, then run the same command with --confirm {words.short_path(result.drafted)}"
    settle = f"About {result.more_queries} more queries, given as --confirm FILE, would settle it. "
    return f"{settle if result.more_queries else ''}To use the new description: {words.command('apply', run_dir)}"


def _source(gain: Gain) -> str:
    return "fresh" if gain.source == "confirm" else "held-out"


def _why_kept(result: OptimizeResult) -> str:
    statuses = {candidate.status for candidate in result.candidates[1:]}
    if not statuses - {"refused"}:
        return "The original stays: there was no candidate to try."
    if "not_repeated" in statuses:
        return "The original stays: the best candidate did not hold up in fresh trials."
    if "within_noise" in statuses:
        return "The original stays: the best candidate led by less than this client's repeats differ."
    if result.goal == "better":
        refused = not statuses.isdisjoint({"hurts_client", "takes_neighbour"})
        return f"The original stays: nothing beat it{' without doing harm' * refused}."
    over = f", though it is over {result.max_chars} characters" if len(result.original) > result.max_chars else ""
    return f"The original stays{over}: every shorter text did worse."


def _after_kept(result: OptimizeResult) -> str:
    skill = result.skill.path
    codes = {notice.code: notice for notice in (*result.notices, *result.diagnosis)}
    if "writer_unusable" in codes:
        return codes["writer_unusable"].next_step
    if not any(each.client.paid for each in result.results):
        return f"Search on a real agent, with a model as the writer: {words.command(skill, '--client', 'claude-code')}"
    if result.goal != "better":
        return "Try a higher --max-chars, or shorter texts of your own with --candidates FILE."
    if "train_solved" in codes or result.candidates[0].held_out_score == 1:
        return f"Add harder queries, so that a difference can show: {words.command('queries', skill, '--draft', '20')}"
    other = next((notice for notice in result.diagnosis if notice.code not in _REWORDING_HELPS), None)
    return other.next_step if other else "Read the failed queries in the report, and try texts with --candidates FILE."
