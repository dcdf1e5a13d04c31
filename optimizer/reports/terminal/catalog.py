"""The summary of a `catalog`."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from optimizer.base.text import clip
from optimizer.jobs.catalog.results import Budget, CatalogResult, Collision, Fix, Newcomer, Routing
from optimizer.reports import catalog_words, verdicts, words
from optimizer.reports.terminal.common import print_ending, print_notices, table

_TOP = 10
_LARGEST_MATRIX = 13
_BAR_CELLS = 40
_STATUS_STYLES = {"observed": "red", "estimated": "yellow", "suspected": "yellow", "cleared": "green"}
_VERDICT_STYLES = {"confirmed": "bold green", "likely": "bold cyan", "draft": "bold yellow", "kept": "bold"}


def render(result: CatalogResult, console: Console) -> None:
    console.print(catalog_words.headline(result), style="bold")
    console.print(catalog_words.SUSPICION, style="dim")
    _print_collisions(result, console)
    for routing in result.routing:
        _print_routing(routing, console)
    for budget in result.budgets:
        _print_budget(budget, console)
    if result.newcomer:
        _print_newcomer(result.newcomer, console)
    if result.broken or result.notices:
        console.print()
        _print_top([f"Left out: {each.message}" for each in result.broken], console, "yellow")
        print_notices(console, result.notices)
    _print_verdict(result, console)
    if result.gated:
        failed = words.count(len(result.open_collisions), "collision is", "collisions are")
        gate = (f"Gate failed: {failed} neither accepted nor cleared.", "bold red")
        console.print(Text.assemble("\n", gate if result.exit_code else ("Gate passed.", "bold green")))
    print_ending(console, result, result.spend, catalog_words.next_step(result))


def _print_top(lines: Sequence[str], console: Console, style: str = "") -> None:
    for line in lines[:_TOP]:
        console.print(line, style=style)
    if len(lines) > _TOP:
        console.print(f"  and {len(lines) - _TOP:,} more, in the report or in result.json.", style="dim")


def _print_collisions(result: CatalogResult, console: Console) -> None:
    # A name clash scores 1, and a large catalog has enough of them to hide all else.
    clashes = [each for each in result.collisions if each.kind == "same_name" and each.is_open]
    crowd = len(clashes) > _TOP // 3
    by_names: dict[tuple[str, str], Collision] = {}
    for each in result.collisions:  # Copies of a skill would repeat each of its pairs.
        by_names.setdefault(each.skills, each)
    listed = [each for each in by_names.values() if not (crowd and each.kind == "same_name")]
    shown = sorted(listed, key=lambda each: not each.is_open)[:_TOP]
    if result.collisions:
        console.print()
    if crowd:
        names = list(dict.fromkeys(each.skills[0] for each in clashes))
        console.print(
            Text.assemble(("1.00  ", "bold"), (f"Names that are used twice: {catalog_words.some(names)}", ""))
        )
    for each in shown:
        status = ("accepted", "dim") if each.accepted else (each.status, _STATUS_STYLES[each.status])
        console.print(Text.assemble((f"{each.score:.2f}  {each.skills[0]} and {each.skills[1]}  ", "bold"), status))
        places = [words.short_path(path) for path in each.paths] if each.kind == "same_name" else []
        for line in filter(None, [each.reason, *places, each.merge and f"Consider merging them. {each.merge}"]):
            console.print(f"      {line}")
    if len(listed) > len(shown):
        console.print(f"      and {len(listed) - len(shown):,} more, in the report or in result.json.", style="dim")


def _print_routing(routing: Routing, console: Console) -> None:
    console.print()
    console.print(f"Routing on {words.client_line(routing.client)}", style="bold")
    if routing.unknown == len(routing.queries):
        console.print(f"Not measured: none of the {catalog_words.queries(routing.unknown)} has a known outcome.")
        return
    console.print(words.evidence_line(routing.client), style="dim")
    console.print(catalog_words.routing_line(routing))
    if len(routing.labels) <= _LARGEST_MATRIX:
        grid = table("Meant for \\ went to", *(str(number) for number in range(1, len(routing.labels))), "none")
        for number, (label, row) in enumerate(zip(routing.labels, routing.matrix, strict=True), 1):
            styles = ["dim" if not n else "green" if at == number else "red" for at, n in enumerate(row, 1)]
            title = f"{number} {label}" if number < len(routing.labels) else label
            grid.add_row(title, *(Text(str(n or "·"), style) for n, style in zip(row, styles, strict=True)))
        console.print()
        console.print(grid)
    _print_skills(routing, console)
    takes = [
        f"{each.taker} takes {catalog_words.queries(len(each.queries))} from {each.owner}." for each in routing.takes
    ]
    doubles = [
        f"{catalog_words.together(each)} load together for {catalog_words.queries(len(each.queries))}."
        for each in routing.double_loads
    ]
    if takes or doubles:
        console.print()
    _print_top(takes, console)
    _print_top(doubles, console)


def _print_skills(routing: Routing, console: Console) -> None:
    alone = any(each.recall_alone is not None for each in routing.by_skill)
    extra = ("Recall alone", "Lost to neighbours") if alone else ()
    grid = table("Skill", "Precision", "Recall", "Missed", "False", *extra)
    for each in sorted(routing.by_skill, key=lambda each: -each.fn - each.fp)[:_TOP]:
        cells = [words.percent(each.precision), words.percent(each.recall), str(each.fn), str(each.fp)]
        cells += (
            [] if each.recall_alone is None else [words.percent(each.recall_alone), str(len(each.lost_to_neighbours))]
        )
        grid.add_row(each.skill, *cells)
    console.print()
    console.print(grid)
    if len(routing.by_skill) > _TOP:
        console.print(f"  and {len(routing.by_skill) - _TOP:,} more, in the report or in result.json.", style="dim")


def _print_budget(budget: Budget, console: Console) -> None:
    console.print()
    console.print(catalog_words.budget_line(budget))
    if budget.available:
        cells = [
            round(_BAR_CELLS * n / max(budget.needed, budget.available)) for n in (budget.needed, budget.available)
        ]
        within, over = min(cells), max(cells[0] - cells[1], 0)
        console.print(
            Text.assemble(("█" * within, "green"), ("▒" * over, "red"), ("·" * (_BAR_CELLS - within - over), "dim"))
        )
    if budget.cut:
        console.print(f"Cut: {catalog_words.some([each.skill for each in budget.cut], _TOP)}")
    _print_top(list(dict.fromkeys(each.cause for each in budget.cut if each.cause)), console, "dim")
    _print_top([f"Not shown, whatever the room: {each.skill}. {each.cause}" for each in budget.hidden], console, "dim")


def _print_newcomer(newcomer: Newcomer, console: Console) -> None:
    console.print()
    instead = f", in place of {words.short_path(newcomer.replaces)}" if newcomer.replaces else ""
    console.print(f"If {newcomer.name} is installed{instead}", style="bold")
    for each in newcomer.comparisons:
        console.print(catalog_words.comparison_line(each))
        pairs = zip(each.before.queries, each.after.queries, strict=True)
        _print_top(
            [
                f"  {clip(old.query, 70)}  ({' + '.join(old.loaded) or 'none'} → {' + '.join(new.loaded) or 'none'})"
                for old, new in pairs
                if old.query in each.broke
            ],
            console,
        )
    if not newcomer.comparisons:
        console.print("Routing was not measured, so only the screen speaks for it.")
    if newcomer.crowded_out:
        console.print(f"It crowds out of the listing: {catalog_words.some(newcomer.crowded_out)}.", style="red")


def _print_verdict(result: CatalogResult, console: Console) -> None:
    if not result.verdict:
        return
    if result.fix and len(result.fix.candidates) > 1:
        _print_candidates(result.fix, console)
    first, *rest = catalog_words.verdict_lines(result)
    console.print(Text.assemble((f"\nVerdict: {result.verdict}. ", _VERDICT_STYLES[result.verdict]), first))
    for line in rest:
        console.print(line)
    if result.fit:
        _print_top([f"  {catalog_words.removal(each)}" for each in result.fit.remove], console)
    winners = [each for each in result.fix.candidates if each.status == "winner"] if result.fix else []
    for name, text in (item for each in winners for item in each.descriptions.items()):
        console.print(Text.assemble((f"\n{name}: ", "bold"), text))


def _print_candidates(fix: Fix, console: Console) -> None:
    grid = table("#", "Rewrites", f"Train ({len(fix.split.train)})", f"Held-out ({len(fix.split.held_out)})", "Result")
    for number, each in enumerate(fix.candidates, 1):
        train = verdicts.score(each.train_score, each.train_at_most)
        held_out = verdicts.score(each.held_out_score, each.held_out_at_most)
        cells = str(number), ", ".join(each.descriptions) or "–", train, held_out, catalog_words.fate(each)
        grid.add_row(*cells, style="green" if each.status == "winner" else "")
    console.print()
    console.print(grid)
    console.print("The share of queries routed rightly.", style="dim")
    for number, each in enumerate(fix.candidates, 1):
        if each.refusal or each.taken:
            console.print(f"#{number}: {each.refusal or 'It breaks: ' + clip('; '.join(each.taken), 200)}", style="dim")
