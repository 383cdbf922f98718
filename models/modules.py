"""Lets a learner train any `torch.nn.Module`, recurrent or not."""

import copy
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from .networks import Network

# Makes the context in which a module's own code runs, so that its errors can be laid at its door.
Guard = Callable[[], AbstractContextManager[object]]

# A new module is tried on inputs of so many steps and rows. The two differ, so that swapped axes show.
TRIAL_STEPS, TRIAL_ROWS = 3, 2


class UnfitModule(ValueError):
    """A module does not do what a learner needs of it."""


def adapt(
    make_module: Callable[[int, int], torch.nn.Module],
    inputs: int,
    outputs: int,
    generator: torch.Generator,
    device: str = "cpu",
    guard: Guard = nullcontext,
) -> "ModuleNetwork":
    """Make a module, and return it as a network. It is taken for recurrent if its `forward` has a parameter `state`."""

    def make(seed: int) -> ModuleNetwork:
        # Modules draw their first weights from torch's global generator.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = make_module(inputs, outputs)
            if not isinstance(module, torch.nn.Module):
                raise UnfitModule(f"it must make a torch.nn.Module, but it made a {type(module).__name__}")
            kind = RecurrentNetwork if "state" in inspect.signature(module.forward).parameters else ModuleNetwork
            return kind(module, inputs, outputs, device, guard)

    seed = int(torch.randint(1 << 62, (), generator=generator))
    network = make(seed)
    network.require_restorable(make(seed + 1))
    return network


class ModuleNetwork(Network):
    """A module whose trainable parameters have become views of one flat tensor.

    The module stays in evaluation mode. PPO's ratio assumes that the same weights give the same policy, which dropout
    and batch statistics would break.
    """

    # A module may have wide, sparse inputs, or learn from a few whole episodes at a time. Some direction then has a
    # mean gradient but almost no variance yet, and an unbounded step along it would wreck the policy.
    bounds_steps = True

    def __init__(
        self, module: torch.nn.Module, inputs: int, outputs: int, device: str = "cpu", guard: Guard = nullcontext
    ) -> None:
        """Try the module out, and raise `UnfitModule` if it could not be trained, or would not repeat."""
        self.sizes = inputs, outputs
        self.device = device
        self._guard = guard
        self.module = module.to(device, torch.float32).eval()
        for part in module.modules():
            if isinstance(part, torch.nn.RNNBase):  # cuDNN has a backward pass only in training mode
                part.dropout = 0.0
                part.train()
        self._parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not self._parameters:
            raise UnfitModule("the network has no parameters to train")
        self._try_out()
        self._require_separate_rows()
        self.weights = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        self.gradient = torch.zeros_like(self.weights)
        for parameter, block in zip(self._parameters, self.blocks(self.weights), strict=True):
            parameter.data = block.view_as(parameter)
        self._outputs = torch.empty(0)

    def _trial_inputs(self) -> Tensor:
        episodes = torch.rand(TRIAL_STEPS, TRIAL_ROWS, self.sizes[0], generator=torch.Generator()).to(self.device)
        return episodes if self.recurrent else episodes[0]

    def _try_out(self) -> None:
        inputs = self._trial_inputs()
        given = inputs.clone()
        outputs = self._apply(given)
        if not torch.equal(given, inputs):
            raise UnfitModule("the network changes its inputs in place. Work on a copy")
        if not outputs.isfinite().all():
            raise UnfitModule("the network's outputs are not finite")
        if not outputs.requires_grad:
            raise UnfitModule("no gradient leads from the network's outputs to its parameters")
        if _are_probabilities(outputs) or _are_probabilities(outputs[:, :-1]):  # the last may be a value
            raise UnfitModule(
                "the network's outputs are probabilities already, and they must be logits or values. Take off its "
                "softmax, since Watchfloor applies the action mask and then its own"
            )
        if not _agree(self(inputs), outputs):
            raise UnfitModule(
                "the network gives other outputs when it is asked again. It may not draw random numbers, and it may "
                "remember only through a parameter `state` of its forward"
            )

    def _require_separate_rows(self) -> None:
        """Change each row of the inputs in turn, and check that the other rows' outputs stay as they were."""
        inputs = self._trial_inputs()
        shape = (*inputs.shape[:-1], -1)
        before = self(inputs).reshape(shape)
        for row in range(TRIAL_ROWS):
            changed = inputs.clone()
            changed[..., row, :] = 1 - changed[..., row, :]
            others = torch.arange(TRIAL_ROWS) != row
            if not _agree(self(changed).reshape(shape)[..., others, :], before[..., others, :]):
                raise UnfitModule(
                    "the network's outputs for one row depend on other rows, which belong to other episodes or agents. "
                    "To remember earlier steps, give its forward a parameter `state`"
                )

    def require_restorable(self, other: "ModuleNetwork") -> None:
        """Check that what a checkpoint holds is enough to turn a module from another seed into this one."""
        if set(map(id, self._parameters)) & set(map(id, other._parameters)):
            raise UnfitModule("it must make a module with new parameters each time that it is called")
        other.module.load_state_dict(self.module.state_dict())
        inputs = self._trial_inputs()
        if not _agree(other(inputs), self(inputs)):
            raise UnfitModule(
                "the network holds random numbers that its state_dict leaves out, so a saved agent would play "
                "differently. Keep them with register_buffer"
            )

    def _require_shape(self, outputs: object, inputs: Tensor) -> Tensor:
        wanted = [*inputs.shape[:-1], self.sizes[-1]]
        if not isinstance(outputs, Tensor):
            gave = f"a {type(outputs).__name__}. If it is recurrent, its forward takes (inputs, state)"
        elif list(outputs.shape) != wanted:
            gave = str(list(outputs.shape))
        else:
            return outputs.float()
        raise UnfitModule(f"the network must turn the shape {list(inputs.shape)} into {wanted}, but it gave {gave}")

    def _apply(self, inputs: Tensor) -> Tensor:
        with self._guard():
            return self._require_shape(self.module(inputs), inputs)

    def blocks(self, flat: Tensor) -> list[Tensor]:
        """Return a view for each parameter, with all its axes after the first joined into one."""
        parts = torch.split(flat, [parameter.numel() for parameter in self._parameters])
        heights = [len(parameter) if parameter.dim() else 1 for parameter in self._parameters]
        return [part.view(height, -1) for part, height in zip(parts, heights, strict=True)]

    def named_tensors(self) -> dict[str, Tensor]:
        return dict(self.module.state_dict())

    def fixed_tensors(self) -> dict[str, Tensor]:
        named = self.module.state_dict(keep_vars=True)
        return {name: tensor for name, tensor in named.items() if not tensor.requires_grad}

    def copy(self) -> "ModuleNetwork":
        """The two share what is never trained."""
        shared = {id(tensor): tensor for tensor in self.fixed_tensors().values()}
        with self._guard():
            module = copy.deepcopy(self.module, shared)
        return type(self)(module, self.sizes[0], self.sizes[-1], self.device, self._guard)

    def __call__(self, inputs: Tensor) -> Tensor:
        with torch.no_grad():
            return self._apply(inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        is_rounded = self.precision != torch.float32
        with torch.autocast(self.device, self.precision) if is_rounded else nullcontext():
            self._outputs = self._apply(inputs)
        return self._outputs.detach().requires_grad_()

    def backward(self, gradient: Tensor) -> None:
        with self._guard():
            parts = torch.autograd.grad(self._outputs, self._parameters, gradient, materialize_grads=True)
        torch.cat([part.flatten() for part in parts], out=self.gradient)


class RecurrentNetwork(ModuleNetwork):
    """A module that is called as torch's own GRU and LSTM are: `outputs, state = module(inputs, state)`.

    Inputs and outputs are `[steps, rows, ...]`. The state is None at the start of the episodes, and is then whatever
    the module makes it. Training always starts from None, so the gradient runs through whole episodes.
    """

    recurrent = True

    def _try_out(self) -> None:
        super()._try_out()
        episodes = self._trial_inputs()
        whole = self(episodes)
        state, steps = None, []
        for inputs in episodes:
            outputs, state = self.carry_on(inputs[None], state)
            steps.append(outputs)
        if not _agree(torch.cat(steps), whole):
            raise UnfitModule(
                "the network gives other outputs step by step than for a whole episode. Its first axis must be time, "
                "it must carry on from the state that it is given, and it may not look ahead"
            )

    def _step_through(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        assert inputs.dim() == 3, "a recurrent network needs the episode so far"
        with self._guard():
            result = self.module(inputs, state=state)
            if not (isinstance(result, tuple) and len(result) == 2):
                raise UnfitModule("a network whose forward takes a state must return the pair (outputs, state)")
            return self._require_shape(result[0], inputs), result[1]

    def _apply(self, inputs: Tensor) -> Tensor:
        return self._step_through(inputs, None)[0].flatten(0, 1)

    def carry_on(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Go through some more steps of the episodes, for play. Return the last step's outputs, and the new state."""
        with torch.no_grad():
            outputs, state = self._step_through(inputs, state)
        return outputs[-1], state


def _are_probabilities(outputs: Tensor) -> bool:
    totals = outputs.sum(dim=-1)
    return outputs.shape[-1] > 1 and bool((outputs >= 0).all()) and _agree(totals, torch.ones_like(totals))


def _agree(first: Tensor, second: Tensor) -> bool:
    """Return whether two results differ by no more than rounding, which a GPU does coarsely."""
    return torch.allclose(first, second, rtol=1e-3, atol=1e-5 if first.is_cpu else 1e-3)
