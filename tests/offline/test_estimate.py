import json

import pytest

from optimizer.offline import estimate as module
from optimizer.offline.estimate import THRESHOLD, Estimator, estimate
from optimizer.skills.read import load_skill

INVOICES = "Create and send invoices to customers. Use when the user wants to bill a client or chase a late payment."
QUERIES = ["send an invoice to this customer", "why is my sourdough flat", "chase the late payment", "", "the of and"]


def score(description, query, name="helper"):
    return estimate(name, description, [query])[0]


def test_only_queries_that_share_the_subject_load():
    assert [each >= THRESHOLD for each in estimate("billing", INVOICES, QUERIES)] == [True, False, True, False, False]


def test_a_score_depends_on_no_other_query_or_skill():
    alone = [score(INVOICES, query, "billing") for query in QUERIES]
    together = Estimator([("baking", "Bake sourdough and send it to customers."), ("billing", INVOICES)]).scores(
        QUERIES
    )
    assert together[:, 1].tolist() == pytest.approx(alone)


def test_an_exclusion_lowers_what_it_names_and_nothing_else():
    excluding = INVOICES + " Do not use for payroll or salary payments."
    assert score(excluding, "run payroll, send salary payments") < score(INVOICES, "run payroll, send salary payments")
    assert score(excluding, "chase the late payment") == score(INVOICES, "chase the late payment")


def test_a_quoted_phrase_loads_even_with_no_content_word():
    query = "OK, what should we do?"
    assert score('Weighs options. Use on "what should we do".', query) >= THRESHOLD
    assert score("Weighs options. Use on what should we do.", query) < THRESHOLD
    assert score('Weighs options. Not for "what should we do".', query) < THRESHOLD


def test_what_the_user_declines_does_not_count():
    assert score(INVOICES, "fix the logo, don't send invoices to customers") < THRESHOLD


def test_a_long_back_story_does_not_hide_the_request():
    story = " ".join(f"detail{number}" for number in range(200))
    assert score(INVOICES, f"{story} send an invoice to this customer {story}") >= THRESHOLD


def test_a_misspelt_word_still_counts_for_something():
    assert score(INVOICES, "invioces") > score(INVOICES, "holidays")


@pytest.mark.parametrize(
    ("description", "fitting", "unrelated"),
    [
        ("根据合并记录生成版本发布说明。", "帮我写一下新版本的发布说明", "明天北京的天气怎么样"),
        (
            "会議の議事録を要約してタスクを抽出します。",
            "この議事録を要約してください",
            "美味しいカレーを作ってください",
        ),
        ("สรุปรายงานการประชุม", "ช่วยสรุปรายงานการประชุมให้หน่อย", "วันนี้ฝนตกไหม"),
        ("회의록을 요약하고 할 일을 정리합니다.", "이 회의록 요약해 줘", "내일 날씨 어때"),
        ("बैठक का सारांश लिखता है", "इस बैठक का सारांश लिखो", "कल मौसम कैसा रहेगा"),
        ("Rédige le résumé de la réunion.", "un resume de la reunion", "la météo de demain"),
    ],
)
def test_other_scripts_and_languages(description, fitting, unrelated):
    assert score(description, unrelated) < THRESHOLD <= score(description, fitting)


@pytest.mark.parametrize("description", ["", "...", "Do not use.", "🙂", "\ud800"])
def test_a_description_with_no_words_loads_nothing(description):
    assert max(estimate("", description, QUERIES)) < THRESHOLD


def test_no_queries_give_no_scores():
    assert estimate("billing", INVOICES, []) == []


def test_the_version_follows_the_weights_and_the_revision(monkeypatch):
    versions = {module.version()}
    monkeypatch.setattr(module, "REVISION", 0)
    versions.add(module.version.__wrapped__())
    refitted = module.shipped_weights().model_copy(update={"bias": 9.0})
    monkeypatch.setattr(module, "shipped_weights", lambda: refitted)
    assert len({*versions, module.version.__wrapped__()}) == 3


def test_scores_move_only_with_the_version():
    """Where this fails after a change of code, raise REVISION, then record the new scores."""
    description = INVOICES + ' Say "ring it up". Not for payroll. 请求发票。'
    scores = estimate(
        "send-invoice",
        description,
        ["invoicing for two customers", "ring it up", "send the payroll", "开一张发票", "bill"],
    )
    assert (module.REVISION, scores) == (1, pytest.approx([0.91, 0.5, 0.282, 0.206, 0.365], abs=0.001))


@pytest.mark.slow
def test_the_shipped_weights_still_fit_the_features(shared_data):
    """Not a left-out figure: it notices a change of features that was not followed by a new fit."""
    corpus, accuracies = shared_data / "corpus", []
    for entry in json.loads((corpus / "index.json").read_text(encoding="utf-8")):
        if entry.get("normalized"):
            skill = load_skill(corpus / entry["skill_dir"])
            rows = json.loads((corpus / entry["normalized"]).read_text(encoding="utf-8"))
            scores = estimate(skill.name, skill.description, [row["query"] for row in rows])
            for label in (True, False):
                side = [each for each, row in zip(scores, rows, strict=True) if row["should_trigger"] == label]
                accuracies.append(sum((each >= THRESHOLD) == label for each in side) / len(side))
    assert sum(accuracies) / len(accuracies) >= 0.75
