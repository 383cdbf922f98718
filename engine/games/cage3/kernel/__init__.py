"""The rules of CAGE 3, compiled with Numba. `batch.play_step` gives the order of a step.

The original's quirks are kept, and a comment marks each where it arises.
"""
