"""The CAGE Challenge 2 game."""
