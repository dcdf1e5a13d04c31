"""Runs a client's reader on the store in the test's HOME, and puts what it found in a form that is easy to compare."""

from pathlib import Path

from optimizer.clients.registry import store_reader
from optimizer.clients.stores import Loaded, Replied, StoreAccess, Typed


def read_store(client, since=None):
    """The conversations, and the counts of what could not be read."""
    access = StoreAccess(Path.home(), since)
    return list(store_reader(client).conversations(access)), dict(access.unread)


def told(conversations):
    """A line for each request, reply and load."""
    lines = []
    for record in (record for each in conversations for record in each.records):
        if isinstance(record, Loaded):
            lines.append(f"{'by hand' if record.by_hand else 'load'}: {record.name}")
        elif isinstance(record, Typed | Replied):
            lines.append(f"{'user' if isinstance(record, Typed) else 'agent'}: {record.text}")
    return lines


def distinct(conversations, kind):
    return len({record.id for each in conversations for record in each.records if isinstance(record, kind)})
