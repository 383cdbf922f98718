"""The constants of the run file's format, which its writer and its reader share."""

APPLICATION_ID = int.from_bytes(b"WFLR")
FORMAT_VERSION = 1

# A column with a number for each host holds one base-36 digit a host.
DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
# Probabilities, one for each action.
PROBABILITY = "<f4"
