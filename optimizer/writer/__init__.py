"""The DSPy programs that write descriptions and queries and assess outputs, and the engine that runs them.

Each program defines its signatures inside cached functions, because DSPy is slow to import and most commands never ask
a writer. A signature's docstring is its prompt, and the journal keys each reply by its prompt. Even a moved line break
would make users pay again for stored replies, so a few of those lines are left over the length limit.
"""
