"""An agent's weights as safetensors, with a checksum. Nothing is ever unpickled."""

import hashlib

import safetensors.torch
from torch import Tensor

from .ppo import ActorCritic


def _tensors(model: ActorCritic) -> dict[str, Tensor]:
    """Views of the weights, named and shaped as in a stack of `torch.nn.Linear`."""
    return {
        f"{name}.{place}.{part}": tensor
        for name, network in (("actor", model.actor), ("critic", model.critic))
        for place, (weight, bias) in enumerate(network.layers)
        for part, tensor in (("weight", weight.T), ("bias", bias))
    }


def save(model: ActorCritic) -> tuple[bytes, str]:
    weights = safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in _tensors(model).items()})
    return weights, hashlib.sha256(weights).hexdigest()


def load(model: ActorCritic, weights: bytes, sha256: str) -> None:
    if hashlib.sha256(weights).hexdigest() != sha256:
        raise ValueError("its weights do not match their checksum")
    try:
        stored = safetensors.torch.load(weights)
    except safetensors.SafetensorError as error:
        raise ValueError(f"its weights cannot be read ({error})") from error
    for name, tensor in _tensors(model).items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise ValueError(f"{name} does not have the shape {tuple(tensor.shape)}")
        if not stored[name].isfinite().all():
            raise ValueError(f"{name} holds values that are not finite")
        tensor.copy_(stored[name])
