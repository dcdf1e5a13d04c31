import pytest

from optimizer.base.words import all_words, content_words, copied_phrases, copies_a_query, paired_words, plain, stems


@pytest.mark.parametrize("text", ["note notes noted", "query queries queried", "write writing writer", "class classes"])
def test_forms_of_a_word_share_a_stem(text):
    assert len(set(stems(text))) == 1


def test_content_words_leave_out_stop_words_and_say_where_they_stand():
    text = "Use when the user wants a Résumé, 生成说明"
    assert [text[word.start : word.end] for word in content_words(text)] == ["Résumé", "生成", "成说", "说明"]


def test_a_script_without_spaces_gives_characters_or_pairs():
    assert all_words("Fix 説明を, बैठक") == ["fix", "説", "明", "を", "बैठक"]
    assert paired_words("Fix 説明を, 書 बैठक") == ["fix", "説明", "明を", "書", "बैठक"]


def test_plain_texts_differ_only_in_their_words():
    assert plain("  Write the_RÉSUMÉ, ｎｏｗ!") == plain("write the resume now")
    assert plain("🙂") != plain("?")


def test_a_phrase_is_copied_only_if_it_is_long_enough_and_new():
    source, text = "Report on the third quarter for Acme", "First, REPORT on the third quarter."
    assert copied_phrases(text, source, 4) == ["on the third quarter", "report on the third"]
    assert copied_phrases(text, source, 6) == []
    assert copied_phrases(text, source, 4, original="Works on the third quarter.") == ["report on the third"]


def test_a_phrase_is_found_in_a_script_without_spaces():
    source = "请根据合并记录生成版本发布说明给客户"
    assert copied_phrases("本技能根据合并记录生成版本发布。", source, 6)
    assert not copied_phrases("本技能生成版本发布说明。", source, 6)


LONG_QUERY = "my boss wants the notes for the release that we ship on Friday morning"


@pytest.mark.parametrize(
    ("description", "query", "copies"),
    [
        ("Writes release notes.", "release notes", False),
        ('Use for "Draft the release notes".', "draft the release notes", True),
        ("Will redraft the release notes.", "draft the release notes", False),
        ("Use when a boss wants the notes for the release that we ship.", LONG_QUERY, True),
        ("Use when someone wants the notes for the release that we ship.", LONG_QUERY, False),
        ("用于写发布说明。", "写发布说明", False),
        ("用于帮我写一下发布说明。", "帮我写一下发布说明", True),
    ],
)
def test_a_description_copies_a_whole_query_or_ten_words_of_one(description, query, copies):
    assert copies_a_query(description, "Helps.", ["something else entirely here", query]) is copies
    assert not copies_a_query(description, description, [query])
