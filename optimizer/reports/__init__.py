"""Turns results into what people and CI systems read.

A module in `kinds` words one kind of result as `blocks`. `terminal`, `html` and `markdown` each draw any blocks, and
know no kind of result. `ci` writes the formats that machines read. Callers need only `render`.
"""
