import random
import subprocess
import sys

import pytest

from optimizer.queries.grouping import group_queries
from optimizer.queries.model import Query

PAIRS = [
    ("Write the release notes for v2.1", "can you write release notes for v2.1 please"),
    ("dedupe the contacts in this csv", "Deduping contacts in my CSV"),
    ("把这份访谈记录整理成内容简报", "请把这份访谈记录整理成内容简报吧"),
]
OTHERS = ["Write the commit message", "what changed since v2.1.0?", "roll back to v2.1.0", "hello", "?", "how are you"]


def grouped(texts, **fields):
    return group_queries([Query(text=t, should_trigger=True, **fields.get(t, {})) for t in texts])


def partition(queries):
    return {frozenset(other.text for other in queries if other.group == query.group) for query in queries}


def test_paraphrases_share_a_group_in_any_order():
    texts = [text for pair in PAIRS for text in pair] + OTHERS
    for seed in range(3):
        random.Random(seed).shuffle(texts)
        assert partition(grouped(texts)) == {*map(frozenset, PAIRS), *(frozenset([text]) for text in OTHERS)}


@pytest.mark.parametrize(
    ("one", "reworded", "other"),
    [
        ("你好，请问你能不能帮我把这个文件翻译一下", "翻译这份文件", "你好，请问你能不能帮我把这个文件删除一下"),
        ("請幫我看一下這個 PDF 可以嗎", "幫我看看這份 PDF", "請幫我看一下這個 SQL 可以嗎"),
        (
            "すみませんが、この資料を翻訳していただけますか",
            "資料を翻訳して",
            "すみませんが、この資料を削除していただけますか",
        ),
        ("このファイルをまとめてください", "ファイルをまとめてくれる？", "このファイルをけしてください"),
        ("รบกวนช่วยแปลไฟล์นี้ให้ผมหน่อยได้ไหมครับ", "แปลไฟล์นี้ด้วยค่ะ", "รบกวนช่วยลบรูปนี้ให้ผมหน่อยได้ไหมครับ"),
    ],
)
def test_without_spaces_a_shared_polite_frame_is_no_paraphrase(one, reworded, other):
    assert partition(grouped([one, reworded, other])) == {frozenset([one, reworded]), frozenset([other])}


def test_names_stay_as_the_set_grows():
    first = [pair[0] for pair in PAIRS]
    assert grouped(first + OTHERS + [pair[1] for pair in PAIRS])[:3] == grouped(first)


def test_a_new_paraphrase_joins_a_stated_group_and_two_stated_groups_stay_apart():
    one, other = PAIRS[0]
    assert [q.group for q in grouped(PAIRS[0], **{one: {"group": "a"}})] == ["a", "a"]
    stated = {one: {"group": "a"}, other: {"group": "b"}}
    assert [q.group for q in grouped([one, other, one + "!"], **stated)] == ["a", "b", "a"]


def test_no_group_crosses_a_stated_split():
    one, other = PAIRS[0]
    assert len(partition(grouped(PAIRS[0], **{one: {"side": "train"}, other: {"side": "held_out"}}))) == 2


def test_small_rewordings_do_not_chain():
    chain = [" ".join(f"w{n}" for n in range(start, start + 8)) for start in range(60)]
    groups = partition(grouped(chain))
    assert 1 < max(map(len, groups)) <= 9


def test_a_large_set_still_finds_its_paraphrases():
    rng = random.Random(0)
    bases = [[f"w{rng.randrange(2000)}" for _ in range(9)] for _ in range(300)]
    queries = grouped([" ".join(words) for base in bases for words in (base, [*base[1:], "now"])])
    assert [q.group for q in queries[::2]] == [q.group for q in queries[1::2]]
    assert len({q.group for q in queries}) == 300


@pytest.mark.slow
def test_stated_groups_need_no_scikit_learn(make_skill):
    program = (
        "import sys, pathlib; from optimizer.queries.load import load_trigger_set;"
        "from optimizer.skills.read import load_skill;"
        "load_trigger_set(load_skill(pathlib.Path(sys.argv[1]))); sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, make_skill(queries={"a": True})], check=False).returncode == 0
