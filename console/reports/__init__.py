"""Results as people read them: in the terminal, as figures and as tables."""
