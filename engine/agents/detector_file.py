"""The file of a detector of compromised drones. Reading and checking one needs no torch."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from ..errors import InputError
from ..games.cage3.graphs import GRAPH_FEATURES, LINK_KINDS, NODE_FEATURES
from ..store.records import NO_ATTACHMENTS, Attachments
from ..store.tensor_file import SUFFIX, Tensors, read_file, unpack
from .parts import locate_part

KIND = "detector"
SHIPPED_DETECTOR = "drone-detector"
FEATURES = (*NODE_FEATURES, *LINK_KINDS, *GRAPH_FEATURES)

Width = Annotated[int, Meta(ge=1, le=512)]
Probability = Annotated[float, Meta(ge=0, le=1)]


class DetectorCard(Struct, frozen=True):
    """What a detector's file says of it. The thresholds had the best F1 on episodes that it was not trained on."""

    made_from: str
    features: tuple[str, ...]
    hidden: Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)]
    threshold: Probability
    graph_threshold: Probability


def detector_bytes(name: str, attachments: Attachments = NO_ATTACHMENTS) -> bytes:
    """Return the attached copy of a detector's file, or else the shipped one or the file that is named."""
    if name in attachments:
        return attachments[name]
    if name.lower() != SHIPPED_DETECTOR and not name.lower().endswith(SUFFIX):
        raise InputError(
            f"There is no detector '{name}'. Use {SHIPPED_DETECTOR}, or a FILE{SUFFIX} from `watchfloor fit detector`."
        )
    return read_file(locate_part(name))


def read_detector(name: str, attachments: Attachments = NO_ATTACHMENTS) -> tuple[DetectorCard, Tensors]:
    card, tensors, _ = unpack(detector_bytes(name, attachments), name, KIND, DetectorCard)
    if card.features != FEATURES:
        raise InputError(f"The detector {name} reads other features than this Watchfloor makes. Fit it again.")
    if not all(tensor.dtype == np.float32 and np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"The detector {name} is damaged: its weights are not all finite numbers.")
    return card, tensors
