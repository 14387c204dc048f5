"""Several ranks: finding the launcher's other processes, and asking their workers as one.

A *launcher* such as torchrun starts one orchestrator for each rank. Rank 0's leads. The others are
its *followers*, which only run workers for it.
"""
