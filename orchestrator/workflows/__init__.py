"""What each command does, from typed options to typed results. Nothing here parses arguments.

A *side* is one version of the code, BASE or NEW, and a *row* is one implementation of a case under
one measure. A *live* comparison measures both sides now, in turns, where `compare` reads stored
rows. A *pass* gives each case one more process on each side, and a *visit* is one case's part of a
pass. `analysis` defines findings and verdicts.
"""
