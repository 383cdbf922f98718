"""Home: the list of runs, kept agents and experiments, with a preview of the chosen one."""
