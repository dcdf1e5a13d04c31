"""What a skill is tested with: trigger sets and output cases.

Start at `load` for trigger sets and at `cases` for output cases. Both give the values in `model`.
"""
