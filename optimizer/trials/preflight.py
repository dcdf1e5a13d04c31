"""The free checks before a run spends: lint findings, and whether the client shows the description at all."""

from collections.abc import Sequence

from optimizer.base.commands import short_path
from optimizer.base.documents import Notice, Record
from optimizer.base.errors import MeasureError
from optimizer.base.monitor import Monitor
from optimizer.clients.protocol import AgentCli, Client, Listing, ListingStatus
from optimizer.clients.registry import AGENT_CLIS, frontmatter_traps
from optimizer.queries.model import Query, Source
from optimizer.skills.lint.rules import Finding
from optimizer.skills.lint.run import listing_findings
from optimizer.skills.model import Skill
from optimizer.trials.instruction_line import instruction_file
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup

_LONGEST_CHECK_SECONDS = 90
_MOST_SKIPPED_ROWS = 5

_UNSEEN_BY_TRIALS = ("needs-approval", "inline-shell", "folder-not-searched", "link-skipped", "plugin-manifest")
_UNSEEN = "Trials use a copy of the skill, which may load all the same."


class Seen(Record):
    """A description as the client's model gets it."""

    status: ListingStatus
    shown: str


def spoiling_findings(skill: Skill, clients: Sequence[str]) -> list[Finding]:
    """The lint findings that would make a measurement of this description on these clients misleading.

    A client that is not an agent CLI reads any skill, so with one of those, a finding that hurts any CLI counts. A
    value that is not valid YAML always counts, and so does an `apply` that was left unfinished.
    """
    named = {client.partition(":")[0] for client in clients}
    measured = named if named.issubset(AGENT_CLIS) else set(AGENT_CLIS)
    return [
        each.model_copy(update={"message": f"{each.message} {_UNSEEN}"}) if each.rule in _UNSEEN_BY_TRIALS else each
        for each in listing_findings(skill, frontmatter_traps())
        if each.rule != "manual-only-ignored"  # A trial on such a client shows what really happens there.
        and (measured.intersection(each.clients) or each.rule.startswith(("unquoted-", "unfinished-")))
    ]


def input_notices(skill: Skill, queries: Sequence[Query], clients: Sequence[Client]) -> list[Notice]:
    """What in the skill or its queries would spoil a measurement."""
    names = [client.info.name for client in clients]
    # Where only `paths` hides it from one of these clients, the set-up's notice names the file that trials open.
    hiding = [traps for traps in frontmatter_traps() if traps.client in names and traps.hiding_patterns(skill.fields)]
    explained = {(traps.client,) for traps in hiding if not traps.hiding_flag(skill.fields)}
    notices = [
        Notice(
            code=finding.rule,
            message=f"{short_path(finding.path)}:{finding.line}: {finding.message}",
            next_step=finding.fix,
        )
        for finding in spoiling_findings(skill, names)
        if finding.rule != "hidden-from-model" or finding.clients not in explained
    ]
    if unreviewed := sum(query.unreviewed for query in queries):
        notices.append(
            Notice(
                code="unreviewed_queries",
                message=f"{unreviewed} of {len(queries)} queries are model-labelled drafts, and unreviewed.",
                next_step="Accept or relabel them with `optimize-description queries SKILL --review`.",
            )
        )
    return notices


def announce(monitor: Monitor, sources: Sequence[Source], notices: Sequence[Notice]) -> None:
    """Say what was read and what is amiss, while there is still time not to spend."""
    for source in sources:
        counts = f"{source.positives} should- and {source.negatives} should-not-trigger queries"
        monitor.note(f"Read {counts} from {short_path(source.path)}.")
        for skipped in source.skipped[:_MOST_SKIPPED_ROWS]:
            monitor.note(f"Skipped {skipped.row}: {skipped.reason}")
        if (more := len(source.skipped) - _MOST_SKIPPED_ROWS) > 0:
            monitor.note(f"Skipped {more} more. `optimize-description queries SKILL` lists them.")
    for notice in notices:
        monitor.note(f"Warning: {notice.message} {notice.next_step}".strip())


def listing_of(runner: Runner, client: AgentCli, setup: Setup) -> Listing:
    """What the client shows of a setup, captured once in a run. Raises `MeasureError` where it cannot be."""
    known, cancelled = runner.supervisor(client).listings, runner.monitor.cancelled
    if (key := setup.hash_for(client)) not in known:
        known[key] = capture_listing(client, setup, timeout=_LONGEST_CHECK_SECONDS, cancelled=cancelled)
    return known[key]


def check_instruction(runner: Runner, client: Client, setup: Setup) -> Notice | None:
    """A notice where an agent CLI would not show its model the set-up's line, so that measuring it is pointless."""
    try:
        if not isinstance(client, AgentCli) or listing_of(runner, client, setup).has_instruction:
            return None
    except MeasureError:  # `check_listing` reports a check that cannot run.
        return None
    file = instruction_file(client, setup) or "the project's instructions"
    return Notice(
        code="instruction_unread",
        message=f"{client.info.label} does not show its model a line at the end of {file}.",
        next_step="Check that the file is within the client's size limit, and that no setting of yours excludes it.",
    )


def check_listing(
    runner: Runner, client: Client, setup: Setup, skill: Skill, *, name_will_do: bool = False
) -> tuple[Seen | None, list[Notice]]:
    """See what an agent CLI shows its model of this skill, which also becomes the subject of its control.

    Raises `MeasureError` where no description is shown, unless the name is and `name_will_do`. Where the check cannot
    run, the control is the only guard.
    """
    runner.supervisor(client).control_subject = (setup, skill.name)
    if not isinstance(client, AgentCli):
        return None, []
    label = client.info.label
    try:
        listing = listing_of(runner, client, setup)
    except MeasureError as error:
        message = f"Could not check what {label} shows the model, so only the control guards this run. {error.message}"
        runner.monitor.note(message)
        return None, [Notice(code="listing_unchecked", message=message)]
    shown = describe(listing, skill)
    seen = Seen(status=shown.status, shown=shown.shown)
    if shown.status == "full":
        return seen, []
    if shown.status == "name_only" and name_will_do:
        message = f"{label} shows the model {skill.name} by name only. {shown.cause}"
        return seen, [Notice(code="description_cut", message=message, next_step=shown.cure)]
    if shown.status != "truncated":
        how = "by name only" if shown.status == "name_only" else "not at all"
        raise MeasureError(
            f"{label} shows the model {skill.name} {how}, so no description can help. No trial was paid for. "
            f"{shown.cause}",
            shown.cure,
        )
    message = f"{label} shows only {len(shown.shown)} of the description's {len(skill.description)} characters."
    runner.monitor.note(message)
    return seen, [Notice(code="description_cut", message=f"{message} {shown.cause}", next_step=shown.cure)]
