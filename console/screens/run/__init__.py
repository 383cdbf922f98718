"""The main screen, in layers: drawing and following, browsing, steering, and inquiring."""
