"""The report of `optimize`: the verdict, the new description, and each candidate and query behind them."""

from collections.abc import Iterator
from itertools import takewhile

from optimizer.base.documents import Notice
from optimizer.jobs.optimize.results import Candidate, ClientComparison, OptimizeResult
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Details,
    Heading,
    LineChart,
    Notices,
    Paragraph,
    Report,
    Section,
    SideBySide,
    Span,
    TableCell,
    TableColumn,
    with_commands,
)
from optimizer.reports.kinds import common, front, remedy, search
from optimizer.reports.setup import query_flags, setup_flags, where_it_ran
from optimizer.scoring.confusion import ratio
from optimizer.search.results import DraftsUsed, Gain, SplitTexts, Tally

_ENDING_WORDS = 5


def report(result: OptimizeResult) -> Report:
    return Report(
        result,
        title=f"{result.skill.name}: the search for a description",
        intro=[Paragraph(_method(result), "soft", detail=True), *where_it_ran(result.setup)],
        conclusion=[
            Notices(_notices(result), brief=True),
            Section(search.verdict_title(result.verdict, _headline(result)), _verdict(result)),
            *remedy.section(result),
        ],
        body=_body(result),
        spent=words.spent_lines(result.spend),
        next_step=_next_step(result),
    )


def verdict_lines(result: OptimizeResult) -> list[str]:
    """The headline, and then the figures that it rests on."""
    return [_headline(result), *_gain_lines(result)]


def _notices(result: OptimizeResult) -> list[Notice]:
    """Those that the verdict does not give in its own place."""
    said = ("nothing_fails", "train_solved") if _nothing_fails(result) else ()
    return [each for each in result.notices if each.code not in (*said, *search.SCOPE_CODES)]


def _nothing_fails(result: OptimizeResult) -> Notice | None:
    return next((each for each in result.notices if each.code == "nothing_fails"), None)


def _method(result: OptimizeResult) -> str:
    runs = "" if result.schedule == "lean" else f"{words.count(result.runs, 'run')} each, "
    guards = f" with {words.queries(result.guards)} that a winner must leave to them" if result.guards else ""
    writer = ""
    if result.writer:
        writer = (
            f" The writer was {result.writer.label}." if result.writer.has_model else " The offline writer was used."
        )
    return (
        f"{len(result.split.train)} train and {len(result.split.held_out)} held-out queries, "
        f"{result.schedule} schedule, {runs}"
        f"{words.count(len(result.neighbours), 'neighbour')}{guards}.{writer}"
    )


def _headline(result: OptimizeResult) -> str:
    if result.verdict == "kept":
        return _why_kept(result)
    if result.verdict == "draft":
        if result.goal == "better" and result.gain and result.gain.measured <= 0:
            return "The original says too little, and the estimate finds the new one no worse. No agent has seen it."
        found = "a better" if result.goal == "better" else "a shorter"
        estimate = words.estimate_among(each.client for each in result.results)
        return f"The {estimate} found {found} description. No agent has seen it."
    if result.verdict == "confirmed":
        return "The new description is better: a paired test of fresh trials passes at 5%."
    if result.goal != "better":
        lengths = f"{len(result.description)} characters, down from {len(result.original)}"
        return f"The new description has {lengths}. Fresh trials show no loss beyond the noise."
    doubt = "these queries may have guided earlier edits and cannot" if result.worn else "there are too few queries to"
    return f"The new description stayed ahead in fresh trials, but {doubt} prove it."


def _why_kept(result: OptimizeResult) -> str:
    if _nothing_fails(result):
        return "The original stays: it failed no query."
    if reason := search.why_none_won(result.candidates):
        return f"The original stays: {reason}."
    if result.goal == "better":
        harmed = any(each.status in ("hurts_client", "takes_neighbour") for each in result.candidates)
        return f"The original stays: nothing beat it{' without doing harm' if harmed else ''}."
    over = f", though it is over {result.max_chars} characters" if len(result.original) > result.max_chars else ""
    return f"The original stays{over}: every shorter text did worse."


def _gain_lines(result: OptimizeResult) -> Iterator[str]:
    if notice := _nothing_fails(result):
        yield notice.message
    if (gain := result.gain) is None:
        return
    source = "fresh" if gain.source == "confirm" else "held-out"
    queries = words.count(gain.queries, f"{source} query", f"{source} queries")
    if result.verdict == "draft":
        yield f"On the estimate, balanced accuracy moves by {words.points(gain.measured)} points over {queries}."
        yield from search.own_and_drafted(gain)
        return
    yield f"Gain in balanced accuracy: {search.gain_with_interval(gain)}."
    yield _fresh_trials_line(gain, queries)
    yield from search.own_and_drafted(gain)
    if len(gain.by_client) > 1:
        yield f"By client: {', '.join(f'{name} {words.points(lead)}' for name, lead in gain.by_client.items())}."
    if result.goal == "better":
        yield search.paired_test(gain)
    elif gain.low < 0:
        yield f"A set of this size could have missed a loss of up to {-gain.low * 100:.0f} points."


def _fresh_trials_line(gain: Gain, queries: str) -> str:
    trials, measured = words.count(gain.trials, "fresh trial"), words.points(gain.measured)
    if tied := gain.queries - gain.rerun:
        line = f"{trials} on {gain.rerun} of {queries} gave {measured}; the other {tied} count as ties."
    else:
        line = f"{trials} on {queries} gave {measured}."
    if words.points(gain.value) == measured:
        return line
    return f"{line} The stated gain is lower, because the same queries chose the winner."


def _verdict(result: OptimizeResult) -> Iterator[Block]:
    for place, line in enumerate(_gain_lines(result)):
        yield Paragraph(line, "soft" if place else None)
    if result.verdict == "kept":
        yield Heading("The description", detail=True)
        yield Paragraph(result.original, detail=True)
    else:
        new, old = (words.count(len(text), "character") for text in (result.description, result.original))
        changes = common.changed_words(result.original, result.description)
        columns = [
            [Heading(f"New description ({new})"), Paragraph(result.description)],
            [Heading(f"Changes from the original ({old})"), *changes],
        ]
        yield SideBySide(columns, detail=True)
        yield Section("", [Paragraph([Span("New description: ", "strong"), result.description])], brief=True)
    yield search.scope_notices(result.notices)
    yield Notices(_notices(result), detail=True)
    yield from _drafted_failures(result)


def _body(result: OptimizeResult) -> Iterator[Block]:
    for each in result.results:
        yield Section(
            f"{result.skill.name} on {words.client_line(each.client)}", [*_scores(each), *_drafted_scores(each)]
        )
    yield Section("Candidates", _candidates(result))
    yield from front.section(result)
    if result.diagnosis:
        # Advice on rewording the original is out of date once something has beaten it.
        beaten = [each for each in result.diagnosis if result.verdict != "kept" and each.code in common.REWORDING_HELPS]
        current = [each for each in result.diagnosis if each not in beaten]
        yield Section("Diagnosis of the original", [Notices(beaten, detail=True), Notices(current)], detail=not current)
    for each in result.results:
        on_client = f" on {each.client.label}" if len(result.results) > 1 else ""
        if each.fresh and each.client.paid:
            yield Section(f"Fresh re-run{on_client}", _fresh_trials(each), detail=True)
        own = "Your queries" if result.drafts else "Queries"
        yield Section(f"{own}{on_client}", _queries(each, result.split), detail=True)
        if result.drafts and each.drafted:
            yield Section(f"Drafted queries{on_client}", _drafted_queries(each, result.drafts), detail=True)
    yield from common.sources_read(result.sources, detail=True)


def _scores(compared: ClientComparison) -> Iterator[Block]:
    yield Paragraph(words.evidence_line(compared.client), "soft")
    yield Paragraph(f"  original: {common.errors(compared.before)}", brief=True)
    if compared.after is None:
        yield SideBySide([common.confusion(compared.before), [common.score_table(compared.before)]], detail=True)
        return
    yield Paragraph(f"  new:      {common.errors(compared.after)}", brief=True)
    sides = {"Original": compared.before, "New": compared.after}
    columns = ([Heading(name), *common.confusion(each), common.score_table(each)] for name, each in sides.items())
    yield SideBySide(columns, detail=True)
    caveat = "These count train and held-out queries together. They chose the new description, so they flatter it."
    yield Paragraph(caveat, "soft", detail=True)


def _drafted_scores(compared: ClientComparison) -> Iterator[Block]:
    tried = [pair for pair in compared.drafted if pair.before and pair.before.passed is not None]
    if not tried:
        return
    failed = [pair for pair in tried if pair.before and not pair.before.passed]
    fixed = sum(bool(pair.after and pair.after.passed) for pair in failed)
    by_new = f", and the new description fixes {fixed} of those" if compared.after and failed else ""
    drafted = words.count(len(tried), "drafted query", "drafted queries")
    yield Paragraph(f"Those are your own queries. Of {drafted}, the original failed {len(failed) or 'none'}{by_new}.")


def _candidates(result: OptimizeResult) -> Iterator[Block]:
    yield _chart(result)
    columns = [TableColumn("#", "number"), TableColumn("Description", "prose", "fit"), TableColumn("From", detail=True)]
    rows = [
        [
            str(number),
            TableCell(Span(each.description, brief=_from_first_change(result.original, each)), _differences(each)),
            _source(each),
            *search.standing_cells(each, result.candidates),
        ]
        for number, each in enumerate(result.candidates, 1)
    ]
    yield DataTable([*columns, *search.standing_columns(result.split, result.candidates)], rows)
    whose = "the worst client's " if len(result.results) > 1 else ""
    yield from search.legend(result.candidates, f"Scores are {whose}balanced accuracy on your own queries.")
    yield from search.footnotes(result.candidates)


def _source(candidate: Candidate) -> str:
    if candidate.strategy:
        return f"{candidate.origin} ({candidate.strategy.replace('_', ' ')})"
    return "author" if candidate.origin == "original" else candidate.origin


def _chart(result: OptimizeResult) -> LineChart:
    candidates, title = result.candidates, "Train and held-out scores by candidate"
    series = {
        "Train": [each.train_score for each in candidates],
        "Held-out": [each.held_out_score for each in candidates],
        "Train, at most": [each.train_at_most if each.train_score is None else None for each in candidates],
        "Held-out, at most": [each.held_out_at_most if each.held_out_score is None else None for each in candidates],
    }
    if search.is_race(candidates):
        title = "The share of the original's failures that each candidate fixes"
        series = {
            "Train failures fixed": [_share_fixed(each.train_failures) for each in candidates],
            "Held-out failures fixed": [_share_fixed(each.held_out_failures) for each in candidates],
        }
    return LineChart(
        title,
        labels=["1 (original)", *map(str, range(2, len(candidates) + 1))],
        series={name: values for name, values in series.items() if any(value is not None for value in values)},
        marks={place: "The winner" for place, each in enumerate(candidates) if each.status == "winner"},
        format_value=words.percent,
        detail=True,
    )


def _share_fixed(failures: Tally | None) -> float | None:
    return ratio(failures.fixed, failures.queries) if failures else None


def _from_first_change(original: str, candidate: Candidate) -> str:
    """Candidates often begin as the original does, and their beginnings would not tell them apart."""
    if candidate.origin == "original":
        return candidate.description
    old, new = original.split(), candidate.description.split()
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))
    start = same - 1 if same < len(new) else len(new) - _ENDING_WORDS  # One that only stops sooner shows its end.
    return "… " + " ".join(new[start:]) if start > 2 else candidate.description


def _differences(candidate: Candidate) -> Iterator[Block]:
    """The queries on which a candidate differs from the original, and its scores on each client."""
    lists = {
        "Fixed": candidate.fixed,
        "Broken": candidate.broke,
        "Drafted queries broken": candidate.drafts_broken,
        "Taken from neighbours": candidate.taken,
    }
    if any(lists.values()):
        subject = "As far as it was tried, it" if None in (candidate.train_score, candidate.held_out_score) else "It"
        own = f" of yours, and breaks {len(candidate.drafts_broken)} drafted" if candidate.drafts_broken else ""
        taken = f", and takes {len(candidate.taken)} from neighbours" if candidate.taken else ""
        yield Details(
            f"{subject} {words.fixes_and_breaks(len(candidate.fixed), len(candidate.broke))}{own}{taken}",
            [
                part
                for name, texts in lists.items()
                if texts
                for part in (Paragraph(name, "soft"), common.bullets(texts))
            ],
        )
    for name, each in candidate.clients.items():
        if len(candidate.clients) > 1 and (each.train, each.held_out) != (None, None):
            yield Paragraph(f"{name}: train {search.score(each.train)}, held-out {search.score(each.held_out)}", "soft")


def _fresh_trials(compared: ClientComparison) -> Iterator[Block]:
    texts = [TableColumn(name, "prose") for name in ("Original", "New" if compared.after else "Best candidate")]
    rows = [
        (
            common.query_text(pair.before.query, pair.before.history, unreviewed=pair.before.unreviewed),
            common.yes_or_no(pair.before.should_trigger),
            common.outcome_with_evidence(pair.before),
            common.outcome_with_evidence(pair.after),
        )
        for pair in compared.fresh
    ]
    yield DataTable([TableColumn("Query", "prose"), TableColumn("Should trigger"), *texts], rows)


def _queries(compared: ClientComparison, split: SplitTexts) -> Iterator[Block]:
    """What still fails comes first, and then what was fixed."""
    yield Paragraph(
        "Each query shows how many trials loaded the skill, with the evidence or what the agent did instead. "
        "If you edit the description to suit a held-out query, that query can no longer confirm a gain.",
        "soft",
    )
    after = {query.key: query for query in compared.after.queries} if compared.after else {}
    held_out = {old.key for old in compared.before.queries if split.holds_out(old.query, old.key)}
    ordered = sorted(
        compared.before.queries,
        key=lambda old: (bool((after.get(old.key) or old).passed), bool(old.passed), old.key not in held_out),
    )
    rows = [
        (
            common.query_text(old.query, old.history, unreviewed=old.unreviewed),
            "held-out" if old.key in held_out else "train",
            common.yes_or_no(old.should_trigger),
            *(common.outcome_with_evidence(query) for query in (old, after.get(old.key)) if query),
        )
        for old in ordered
    ]
    yield DataTable(_query_columns(compared), rows)


def _drafted_queries(compared: ClientComparison, drafts: DraftsUsed) -> Iterator[Block]:
    """The original's failures come first."""
    yield Paragraph(search.drafts_line(drafts), "soft")
    rows = []
    for pair in sorted(compared.drafted, key=lambda pair: not pair.before or pair.before.passed is not False):
        query, shown = pair.before or pair.after, (pair.before, pair.after) if compared.after else (pair.before,)
        assert query
        rows.append(
            (
                common.query_text(query.query, query.history, unreviewed=query.unreviewed),
                "held-out" if drafts.split.holds_out(query.query, query.key) else "train",
                common.yes_or_no(query.should_trigger),
                *(common.outcome_with_evidence(each) if each else Span("not tried", "soft") for each in shown),
            )
        )
    yield DataTable(_query_columns(compared), rows)


def _query_columns(compared: ClientComparison) -> list[TableColumn]:
    texts = [TableColumn(name, "prose") for name in (("Original", "New") if compared.after else ("Original",))]
    return [TableColumn("Query", "prose"), TableColumn("Side", "number"), TableColumn("Should trigger"), *texts]


def _drafted_failures(result: OptimizeResult) -> Iterator[Block]:
    if result.kept_in:
        yield Paragraph(f"The drafts that failed are now in {words.short_path(result.kept_in)}.", "soft")
    elif result.failures_file:
        add = words.command("queries", result.skill.path, "--add", result.failures_file)
        yield Paragraph(with_commands(f"To keep the drafts that failed, as a guard against regressions: {add}"), "soft")


def _next_step(result: OptimizeResult) -> str:
    if result.verdict == "kept":
        return remedy.next_step(result.remedy) or _after_kept(result)
    run_dir = result.run_dir or "RUN_DIR"
    if result.verdict == "draft":
        real = _on_a_real_agent(result)
        return f"Search on a real agent with `{real}`, or read the draft and take it: {words.command('apply', run_dir)}"
    if result.applied:
        return f"SKILL.md has the new description. To take it back: {words.command('apply', run_dir, '--undo')}"
    if result.drafted:
        return f"Read the drafted queries, then run the same command with --confirm {words.short_path(result.drafted)}"
    settle = f"About {result.more_queries} more queries, given as --confirm FILE, would settle it. "
    return f"{settle if result.more_queries else ''}To use the new description: {words.command('apply', run_dir)}"


def _on_a_real_agent(result: OptimizeResult) -> str:
    same = *query_flags(result.selection), *setup_flags(result.setup)
    return words.command(result.skill.path, *same, "--client", "claude-code")


def _after_kept(result: OptimizeResult) -> str:
    skill = result.skill.path
    codes = {notice.code: notice for notice in (*result.notices, *result.diagnosis)}
    if search.is_undecided(result.candidates):
        return search.AFTER_UNDECIDED
    if "writer_unusable" in codes:
        return codes["writer_unusable"].next_step
    if not any(each.client.paid for each in result.results):
        by_model = "" if result.writer and result.writer.has_model else ", with a model as the writer"
        return f"Search on a real agent{by_model}: {_on_a_real_agent(result)}"
    if result.goal == "better" and (cure := common.cure_before_a_search(result.diagnosis)):
        return cure
    if result.goal != "better":
        return "Try a higher --max-chars, or shorter texts of your own with --candidates FILE."
    if "nothing_fails" in codes and result.drafts:
        return "If the skill is missed in daily use, add those requests to its queries, and try --project DIR."
    original = result.candidates[0]
    judged_on = original.held_out_failures.queries if original.held_out_failures else original.held_out_score != 1
    if "train_solved" in codes or not judged_on:
        return f"Add harder queries, so that a difference can show: {words.command('queries', skill, '--draft', '20')}"
    other = next((notice for notice in result.diagnosis if notice.code not in common.REWORDING_HELPS), None)
    return other.next_step if other else "Read the failed queries in the report, and try texts with --candidates FILE."
