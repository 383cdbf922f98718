"""The functions with which a notebook or a script starts runs, reads them, and scores agents."""
