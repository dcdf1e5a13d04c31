import random
from statistics import fmean

import pytest

from optimizer.jobs.quality.results import CaseResult, Grade, RunResult
from optimizer.jobs.quality.scores import (
    diagnose,
    difference,
    flags,
    layer_at_fault,
    mean,
    pass_rate,
    summarize,
)


def run(arm, marks, number=1, **fields):
    """`marks` has one letter an assertion: y passed, n failed, ? unscored."""
    grades = tuple(
        Grade(text=f"a{place}", passed={"y": True, "n": False}.get(mark), evidence="seen", by="code")
        for place, mark in enumerate(marks)
    )
    fields = {"loaded": arm.endswith(("with_skill", "old_skill")), "seconds": 10, "input_tokens": 100, **fields}
    return RunResult(
        id=f"{arm}-{number}", arm=arm, number=number, folder="", grades=grades, pass_rate=pass_rate(grades), **fields
    )


def case(explicit="yy", without="nn", automatic="yy", *more, kind="ordinary", loaded=False, name="c"):
    runs = (
        run("with_skill", explicit),
        run("without_skill", without),
        run("automatic", automatic, loaded=loaded),
        *more,
    )
    rates = {each.arm: mean(other.pass_rate for other in runs if other.arm == each.arm) for each in runs}
    made = CaseResult(
        id=1, name=name, hash="", kind=kind, prompt="", assertions=("a0", "a1"), pass_rates=rates, runs=runs
    )
    return made.model_copy(update={"layer": layer_at_fault(made)})


@pytest.mark.parametrize(
    ("made", "layer"),
    [
        (case(), None),
        (case("yy", "nn", "nn"), "description"),
        (case("yy", "nn", "nn", loaded=True), "procedure"),
        (case("nn", "yy", "nn"), "procedure"),
        (case("yn", "nn", "yn"), "procedure"),
        (case("nn", "nn", "nn"), "task"),
        (case("??", "nn", "nn"), None),
        (case("nn", "yy", "yy", kind="negative"), None),
        (case("nn", "yy", "nn", kind="negative", loaded=True), "description"),
    ],
)
def test_the_layer_at_fault(made, layer):
    assert made.layer == layer
    assert [notice.code for notice in diagnose([made])] == ([layer] if layer else [])


def again(marks="yy", **fields):
    return run("with_skill", marks, 2), run("with_skill", marks, 3, **fields)


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (case("yy", "nn", "yy", *again()), []),
        (case("yy", "yn", "yy"), ["always_passes"]),
        (case("yn", "nn", "yn"), ["always_fails"]),
        (case("yy", "nn", "yy", *again("yn")), ["flaky"]),
        (case("yy", "nn", "yy", *again(seconds=30)), ["time_outlier"]),
        (case("yy", "nn", "yy", *again(seconds=29, input_tokens=299)), []),
        (case("yy", "nn", "yy", *again(input_tokens=300)), ["token_outlier"]),
        (case("yn", "ny", "yn"), ["adds_nothing"]),
        (case("yy", "nn", "yy", run("old_skill", "yy", input_tokens=80)), ["costly_revision"]),
        (case("yy", "nn", "yy", run("old_skill", "yy", input_tokens=90)), []),
        (case("yy", "nn", "yy", run("old_skill", "yn", input_tokens=50)), []),
        (case("y?", "nn", "yy"), ["unscored"]),
        (case("yy", "nn", "yy", *again(loaded=False)), ["not_invoked"]),
    ],
)
def test_each_flag_is_raised_alone(made, expected):
    assert [notice.code for notice in flags([made])] == expected


def test_unscored_runs_are_counted_and_move_no_figure():
    cases = [case("yy", "yn", "yy", run("with_skill", "??", 2)), case("nn", "??", name="d")]
    summary = summarize(cases)
    assert (summary["with_skill"].scored, summary["with_skill"].unscored) == (2, 1)
    assert (summary["with_skill"].pass_rate.mean, summary["without_skill"].pass_rate.mean) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("made", "lift"),
    [
        (case("yy", "yn", "yy", *again("??")[:1], run("with_skill", "yy", 3)), 0.5),
        (case("yy", "nn", "yy", *again("??")), None),
        (case("y?", "yn"), None),
    ],
)
def test_a_lift_needs_most_runs_of_a_case_and_must_not_rest_on_an_unscored_assertion(made, lift):
    assert difference([made], "with_skill", "without_skill").size == lift


def test_missing_scores_widen_the_interval():
    won = [case("yy", "yn", name=str(number)) for number in range(10)]
    whole, gapped = (difference(cases, "with_skill", "without_skill") for cases in (won, [*won, case("??", "yy")]))
    assert (whole.size, gapped.size, gapped.interval[0] < 0 < whole.interval[0]) == (0.5, 0.5, True)


def paired_interval(differences):
    """The lift's interval on cases of four assertions, which differ between the arms by these amounts."""
    marks = {share / 4: ("y" * share).ljust(4, "n") for share in range(5)}
    cases = [case(marks[max(each, 0)], marks[max(-each, 0)], name=str(n)) for n, each in enumerate(differences)]
    return difference(cases, "with_skill", "without_skill").interval


@pytest.mark.parametrize("cases", [2, 5, 20])
@pytest.mark.parametrize("population", [[1, 0], [1, -1], [1, 0, 0, 0, 0], [0.25, 0.5, 0, -0.25]])
def test_the_interval_covers_the_true_lift(cases, population):
    draw = random.Random(0)
    intervals = [paired_interval(draw.choices(population, k=cases)) for _ in range(400)]
    assert fmean(low <= fmean(population) <= high for low, high in intervals) >= 0.9


def test_two_won_cases_prove_nothing_and_ten_do():
    assert paired_interval([1, 1])[0] < 0 < paired_interval([0.5] * 10)[0]
