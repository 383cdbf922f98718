"""What runs: the game, the teachers, the training loop and the log."""
