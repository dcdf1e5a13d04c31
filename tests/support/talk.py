"""Queries with earlier turns, which end in the same words."""


def turns(*texts):
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


BOOKS = turns("the March books are closed at last", "Shall I build the ledger report?")
LUNCH = turns("I am starving", "Shall I order a pizza?")
FOLLOW_UPS = [
    {"query": "go ahead", "history": BOOKS, "should_trigger": True, "group": "books"},
    {"query": "go ahead", "history": LUNCH, "should_trigger": False, "group": "lunch"},
]
