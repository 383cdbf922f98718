"""The program that runs inside a range's namespaces.

It is started as a package of its own, and imports nothing else of Watchfloor. A process must have a single thread to
enter a user namespace, and each host is a fork of this program, so it also has to stay small.
"""
