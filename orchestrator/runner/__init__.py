"""Drives workers in turns and applies the gates.

It prints nothing, and emits events instead.

`run` and the comparisons go through the same loop:

    loop.measure -> for each pass and case -> the `visit` of its measure, in measures/

These terms are used throughout:

- A *side* is one version of the code. `run` has one, and a comparison has BASE and NEW.
- A *case* is one benchmark at one set of parameters, under one *measure* such as `steady`.
- A *source* offers cases: a group of benchmarks, a script, or a program that is timed in place.
- An *implementation* is the code under test or one of its baselines. A baseline has a *tag*.
- A *measurement* gathers what is found of one implementation on one side. It becomes a *row*.
- A *pass* gives each case that needs it one more process on each side.
- A *visit* is the work on one case in one pass. In it, the sides take short *turns* at sampling.
- A *gate* is a check that a row must pass to get a time. It judges a worker's *findings*.
  In analysis/, a finding is instead what the comparison of two rows shows.
- The *reach* of a row is the part of the project's code that it runs, as `--affected` needs it.
"""
