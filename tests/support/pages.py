"""Small steps that tests take in the app."""

import json


def click(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).click()


def rows(page):
    return page.get_by_role("list", name="Queries").get_by_role("listitem")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def read(file):
    return json.loads(file.read_text())
