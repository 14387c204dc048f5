"""The process that measures: the only harness code that touches torch or triton.

It needs only the standard library and what the benchmark imports, so it runs under another
environment's interpreter too. What is imported before a start sample's clock stops is paid for by
that sample, so everything else is imported late.

boot.py starts it, server.py reads the parent's requests, and session.py answers them. A *body* is
the function under `@benchmark`. Running it makes the inputs, and declares the *implementations* to
time. Each of those has a *tag*, which is None for the code under test and a name for a baseline. An
*instance* is one implementation with its own inputs, and its *prelude* is what runs before each
call, off the clock. A *draw* is one numbered set of random inputs. A Triton launch is *only
compiled* when there is no GPU to run it.
"""
