"""The settings for what real networks have and the simulator lacks."""

from typing import Annotated

from msgspec import Meta, Struct

Probability = Annotated[float, Meta(ge=0, le=1)]


class Gap(Struct, frozen=True):
    """How far the emulator departs from the simulator. By default it does not."""

    late_records: Probability = 0.0
    longest_delay: Annotated[int, Meta(ge=1, le=100)] = 3  # a late record is from 1 to this many steps late
    lost_records: Probability = 0.0
    background_traffic: Annotated[float, Meta(ge=0, le=10)] = 0.0  # the mean connections to each host in a step
    restore_steps: Annotated[int, Meta(ge=0, le=100)] = 0  # for how long a restored host is off
