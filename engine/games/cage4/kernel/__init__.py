"""The rules of CAGE Challenge 4, compiled by Numba. They exist here and nowhere else.

Each rule works on a `world`, which is the whole state of one environment. `batch.play_step` gives their order.
"""
