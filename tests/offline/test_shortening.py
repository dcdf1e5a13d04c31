import pytest

from optimizer.offline import subsets
from optimizer.offline.shortening import Cuttable, best_cuts, estimated_losses
from optimizer.queries.model import Query
from optimizer.writer.descriptions import OfflineWriter, open_writer
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.shorter import shorter_versions
from tests.support.replying import ReplyingClient, runner_for, skill_value

LONG = (
    "Edits PDF documents (scanned or digital), including forms and signatures. Use when the user wants to merge files, "
    "rotate pages, redact names, stamp watermarks, compress images, or extract tables. Built by the platform team "
    "over many years. Not for spreadsheets."
)
SKILL = skill_value("pdf", LONG)


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        ("Edits text, tables, and images.", {"Edits text and images."}),
        ("Edits PDFs (a, b, or c) in place.", {"Edits PDFs in place."}),
        ("Edits all PDF files, including forms.", {"Edits all PDF files."}),
        (
            "When a file is given, extract text, tables, and images.",
            {"When a file is given, extract text, and images."},
        ),
        ('Use when they say "a," "b, c," or "d."', {'Use when they say "a," or "d."'}),
        ("Reports on a spike, covering risks, and costs.", {"Reports on a spike."}),
        ("Edits any PDF file — old or new — in place.", set()),
        ("Edits PDFs. Reads forms. These can be XFA.", {"Edits PDFs.", "Edits PDFs. Reads forms."}),
        ("Edits PDFs. Do not use for sheets — use xlsx.", {"Edits PDFs."}),
        ("编辑文本、表格、图片和页眉。", {"编辑文本、图片和页眉。"}),
    ],
)
def test_each_cut_leaves_a_grammatical_text(text, versions):
    clauses = Cuttable.of(text)
    assert {clauses.without([span]) for span in clauses.spans} == versions


@pytest.mark.slow
def test_versions_fit_run_from_long_to_short_and_are_repeatable():
    versions = shorter_versions(SKILL, [], 200, OfflineWriter(), seed=3)
    lengths, losses = list(map(len, versions)), estimated_losses(SKILL, [], versions)
    assert len(versions) == 3 and lengths[0] <= 200
    assert lengths == sorted(lengths, reverse=True) and losses == sorted(losses) and 0 < losses[0] < losses[-1] <= 1
    assert versions == shorter_versions(SKILL, [], 200, OfflineWriter(), seed=3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_optuna_loses_less_than_the_greedy_pass_at_some_lengths_and_more_at_none(monkeypatch, seed):
    bred, finalists = best_cuts(SKILL, [], seed), shorter_versions(SKILL, [], 200, OfflineWriter(), seed=seed)
    monkeypatch.setattr(subsets, "breed", lambda *_: None)
    greedy = best_cuts(SKILL, [], seed)

    def least_loss(front, room):
        return min(loss for text, loss in front.items() if len(text) <= room)

    saved = [least_loss(greedy, room) - least_loss(bred, room) for room in range(len(min(greedy, key=len)), len(LONG))]
    assert min(saved) >= 0 and max(saved) > 0.05
    assert finalists != shorter_versions(SKILL, [], 200, OfflineWriter(), seed=seed)


@pytest.mark.slow
def test_the_first_children_take_after_the_given_parents():
    """Both parents hold the first 30 of 60 changes and none of the last 25. A random subset would differ in half."""
    parents, generations = [frozenset(range(30)), frozenset(range(35))], []

    def judge(generation):
        generations.append(generation)
        return [(-len(subset), len(subset)) for subset in generation]

    subsets.breed(60, parents, judge, seed=0)
    assert generations[0] == parents
    assert generations[1] and all(len(child ^ parents[0]) <= 12 for child in generations[1])


@pytest.mark.slow
@pytest.mark.parametrize("needed", ["rotate pages", "stamp watermarks"])
def test_the_clause_that_train_queries_need_is_kept(needed):
    train = [Query(text=f"please {needed}", should_trigger=True), Query(text="write a poem", should_trigger=False)]
    (version,) = shorter_versions(SKILL, train, 105, OfflineWriter(), count=1)
    assert needed in version


@pytest.mark.slow
def test_the_offline_writer_gives_nothing_where_no_cut_is_deep_enough():
    assert shorter_versions(SKILL, [], 10, OfflineWriter()) == []
    assert shorter_versions(skill_value("pdf", "Edits PDF documents."), [], 1024, OfflineWriter()) == []


@pytest.mark.slow
def test_a_model_mends_each_version_and_a_bad_reply_leaves_the_cut_text(tmp_path):
    client = ReplyingClient("Merges, rotates and redacts PDFs.", "I cannot do that.")
    versions = shorter_versions(SKILL, [], 200, open_writer(client, runner_for(client, tmp_path)), count=2)
    cut = shorter_versions(SKILL, [], 200, OfflineWriter(), count=2)
    assert cut[0] in client.tasks[0].prompt
    assert set(versions) == {"Merges, rotates and redacts PDFs.", cut[1]}


@pytest.mark.slow
def test_a_model_condenses_what_no_cut_can_fit(tmp_path):
    client = ReplyingClient("Edits any PDF.", "Sorry, no.")
    writer = open_writer(client, runner_for(client, tmp_path))
    assert shorter_versions(SKILL, [], 15, writer) == ["Edits any PDF."]
    with pytest.raises(UnusableReply):
        shorter_versions(SKILL, [], 14, writer)
