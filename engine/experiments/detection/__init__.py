"""Collects graphs in CAGE 3, trains the detector of compromised drones on them, and scores it beside its baselines."""
