"""Panels that draw a run's header and a frame."""
