"""Wraps any class of `torch.optim` in a module, so that its state is saved in checkpoints."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from emergent.base.config import AnyDict
from emergent.base.errors import ConfigError, UnknownNameError, suggest


def find_algorithm_class(name: str) -> Any:
    """Return the optimizer class ``torch.optim.<name>``, ignoring case.

    Raises:
        UnknownNameError: There is no such class.
    """
    classes = {
        member_name.lower(): member
        for member_name, member in vars(torch.optim).items()
        if isinstance(member, type) and torch.optim.Optimizer in member.__mro__[1:]
    }
    if name.lower() not in classes:
        hint = suggest(name, (optimizer_class.__name__ for optimizer_class in classes.values()))
        raise UnknownNameError(f"torch.optim has no class '{name}'; {hint}", "algorithm")
    return classes[name.lower()]


def accepts_option(name: str, option: str) -> bool:
    """Return whether the constructor of ``torch.optim.<name>`` has the parameter ``option``."""
    return option in inspect.signature(find_algorithm_class(name)).parameters


class TorchOptim(nn.Module):
    """One `torch.optim.Optimizer` per parameter group, since LBFGS supports only one group.

    Args:
        name: The name of a class in `torch.optim`.
        groups: The parameters of each group. A group may be empty.
        options: The constructor's keyword arguments, except ``lr``.

    Raises:
        ConfigError: ``name`` is unknown, or ``options`` is invalid.
    """

    def __init__(self, name: str, groups: Sequence[Sequence[Tensor]], options: AnyDict) -> None:
        super().__init__()
        self.optimizer_class = find_algorithm_class(name)
        self.optimizers: list[tuple[int, torch.optim.Optimizer]] = []
        """Each optimizer, after the index of its group."""
        if "lr" in options:
            raise ConfigError(f"must not be in options; set learning_rate={options['lr']} instead", "options.lr")
        if self.optimizer_class is torch.optim.LBFGS:  # Each batch is played once, so the loss cannot be re-evaluated.
            if unsupported := {"max_iter", "line_search_fn"} & set(options):
                raise ConfigError(
                    f"LBFGS runs one iteration per batch, without line search; remove {min(unsupported)}", "options"
                )
            options = options | {"max_iter": 1}
        for group_index, parameters in enumerate(groups):
            if self.optimizer_class.__name__ == "Muon":  # It updates only matrices. Its authors use AdamW for the rest.
                non_matrices = [parameter for parameter in parameters if parameter.dim() != 2]
                self._add_optimizer(group_index, torch.optim.AdamW, non_matrices, {})
                parameters = [parameter for parameter in parameters if parameter.dim() == 2]
            self._add_optimizer(group_index, self.optimizer_class, parameters, options)

    def _add_optimizer(
        self, group_index: int, optimizer_class: Any, parameters: Sequence[Tensor], options: AnyDict
    ) -> None:
        if not parameters:
            return
        try:
            self.optimizers.append((group_index, optimizer_class(parameters, lr=1.0, **options)))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"invalid arguments for {optimizer_class.__name__}: {error}", "options") from None

    def step(self, learning_rates: Sequence[float]) -> None:
        """Apply and clear the gradients. ``learning_rates`` has one value per group."""
        for group_index, optimizer in self.optimizers:
            (parameter_group,) = optimizer.param_groups
            parameter_group["lr"] = learning_rates[group_index]
            if self.optimizer_class is torch.optim.SparseAdam:
                for parameter in parameter_group["params"]:
                    if parameter.grad is not None:
                        parameter.grad = parameter.grad.to_sparse()
            optimizer.step(lambda: 0.0)  # LBFGS requires a closure.
            optimizer.zero_grad()

    def reset_state(self) -> None:
        """Discard the state of every optimizer, such as momentum."""
        for _, optimizer in self.optimizers:
            optimizer.state.clear()

    def get_extra_state(self) -> list[AnyDict]:
        """Return the state dict of each optimizer, which `state_dict` includes."""
        return [optimizer.state_dict() for _, optimizer in self.optimizers]

    def set_extra_state(self, states: list[AnyDict]) -> None:
        """Load the result of `get_extra_state`."""
        for (_, optimizer), state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(state)
