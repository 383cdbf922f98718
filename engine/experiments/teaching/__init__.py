"""Teaches a trained agent one fix, and measures what the fix does to its score."""
