"""An agent's weights as safetensors, with a checksum. Nothing is ever unpickled."""

import hashlib

import safetensors.torch
from torch import Tensor

from .networks import Network


def _tensors(networks: dict[str, Network]) -> dict[str, Tensor]:
    """Return live views of all the networks' weights, under the names that a checkpoint gives them."""
    return {
        f"{name}.{part}": tensor
        for name, network in networks.items()
        for part, tensor in network.named_tensors().items()
    }


def save(networks: dict[str, Network]) -> tuple[bytes, str]:
    """Return the networks' weights as safetensors, and the SHA-256 of those bytes."""
    weights = safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in _tensors(networks).items()})
    return weights, hashlib.sha256(weights).hexdigest()


def load(networks: dict[str, Network], weights: bytes, sha256: str) -> None:
    """Fill the networks with saved weights. Raise a `ValueError` if those are damaged or do not fit."""
    if hashlib.sha256(weights).hexdigest() != sha256:
        raise ValueError("its weights do not match their checksum")
    try:
        stored = safetensors.torch.load(weights)
    except safetensors.SafetensorError as error:
        raise ValueError(f"its weights cannot be read ({error})") from error
    for name, tensor in _tensors(networks).items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise ValueError(f"{name} does not have the shape {tuple(tensor.shape)}")
        if not stored[name].isfinite().all() and tensor.isfinite().all():  # an attention mask may hold infinities
            raise ValueError(f"{name} holds values that are not finite")
        tensor.copy_(stored[name])
