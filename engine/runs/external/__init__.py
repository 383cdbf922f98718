"""Makes a run of a training loop that is the user's own. `watchfloor.record` is the way in."""
