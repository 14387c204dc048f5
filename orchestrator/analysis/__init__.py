"""Statistics and judgements over rows. Nothing here does any input or output.

A *row* is one stored measurement. A comparison has two *sides*, BASE and NEW. `paired/` compares
rows that were measured side by side, and `history/` stored ones. Both give a *finding*, which says
what moved, and `verdicts/policy.py` turns that into a *verdict*, which says whether the row fails.
A *sweep* is the rows of one benchmark that differ only in their parameters.
"""
