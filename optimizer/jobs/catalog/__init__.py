"""The `catalog` job. `job.py` has its steps.

`inventory` reads the skills, and `screen` suspects pairs from their wording. That is all that a free run needs. With a
client, `trials` has `queries` say where each query should go, and `routing` find where it went. `collisions` sets that
against the screen's pairs, and `fix` and `fit` rewrite descriptions.
"""
