"""A second device without a GPU. Its tensors are CPU tensors, tracked by storage, that follow CUDA's device rules."""

from collections import deque
from types import FunctionType, MethodType, ModuleType
from typing import ClassVar
from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = "cpu:1"
HOST = torch.device("cpu")
INDEXING = {"__getitem__", "__setitem__", "index_put_", "index_put"}
ACCEPTS_BOTH_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}


class DeviceMismatchError(AssertionError):
    """An operation that CUDA would reject."""


class SimulatedDevice(TorchFunctionMode):
    """While it is active, `DEVICE` is distinct from the host. Backward passes and ``vmap`` are not simulated.

    Attributes:
        transfers: The names of the operations so far that copied between the host and the device.
    """

    storages: ClassVar[WeakSet] = WeakSet()
    """Shared by all instances, since the code under test has process-wide caches that are keyed by device."""

    def __init__(self):
        super().__init__()
        self.transfers = []

    def is_on_device(self, tensor):
        return _get_storage(tensor) in self.storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return self._get_property(function, args[0])
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name in ("to", "cpu", "type_as"):
            return self._move_tensor(function, args, kwargs)
        inputs = list(_iter_tensors([args, kwargs]))
        device_inputs = [tensor for tensor in inputs if self.is_on_device(tensor)]
        host_inputs = [tensor for tensor in inputs if not self.is_on_device(tensor) and tensor.dim()]
        on_device = bool(device_inputs)
        if (device := kwargs.get("device")) is not None:
            on_device, kwargs["device"] = torch.device(device) != HOST, HOST
            if on_device and name in ("tensor", "as_tensor") and not device_inputs:
                self.transfers.append(name)
                return self._mark_on_device(function(*args, **kwargs).clone())
        elif device_inputs:
            self._check_operands(name, args, host_inputs)
            if name in ACCEPTS_BOTH_DEVICES:
                return function(*args, **kwargs)
        result = function(*args, **kwargs)
        if on_device:
            for tensor in _iter_tensors(result):
                self._mark_on_device(tensor)
        return result

    def _check_operands(self, name, args, host_inputs):
        if name in ("numpy", "__array__"):
            raise DeviceMismatchError("a device tensor cannot be converted to NumPy")
        if name in ("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "new_tensor"):
            self.transfers.append(name)
        if not host_inputs:
            return
        if name == "copy_" or (name in INDEXING and self.is_on_device(args[0])):
            self.transfers.append(name)
        elif name not in ACCEPTS_BOTH_DEVICES:
            raise DeviceMismatchError(f"{name} got a device tensor and a host tensor {tuple(host_inputs[0].shape)}")

    def _get_property(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name == "device" and self.is_on_device(tensor):
            return torch.device(DEVICE)
        if name == "grad" and self.is_on_device(tensor) and getter(tensor) is not None:
            return self._mark_on_device(getter(tensor))
        return self.is_on_device(tensor) if name == "is_cuda" else getter(tensor)

    def _move_tensor(self, function, args, kwargs):
        tensor, *options = args
        on_device = function.__name__ != "cpu" and self.is_on_device(tensor)
        for option in [*options, *kwargs.values()]:
            if isinstance(option, Tensor):
                on_device = self.is_on_device(option)
            elif isinstance(option, str | torch.device):
                on_device = torch.device(option) != HOST

        def replace_device(option):
            return HOST if isinstance(option, str | torch.device) else option

        kwargs = {key: replace_device(option) for key, option in kwargs.items()}
        result = function(tensor, *map(replace_device, options), **kwargs)
        if on_device != self.is_on_device(tensor):
            self.transfers.append(function.__name__)
            result = result.clone()
        return self._mark_on_device(result) if on_device else result

    def _mark_on_device(self, tensor):
        self.storages.add(_get_storage(tensor))
        return tensor


def _get_storage(tensor):
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _iter_tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_tensors(item)


def find_tensors(root):
    """Yield ``("Class.attribute", tensor)`` for each tensor that ``root`` references, directly or not."""
    queue, visited = deque([(type(root).__name__, root)]), set()
    while queue:
        owner, value = queue.popleft()
        if id(value) in visited or isinstance(value, type | ModuleType | str | int | float):
            continue
        visited.add(id(value))
        if isinstance(value, Tensor):
            yield owner, value
        elif isinstance(value, dict):
            queue.extend((owner, item) for item in value.values())
        elif isinstance(value, list | tuple | set | deque):
            queue.extend((owner, item) for item in value)
        elif isinstance(value, MethodType):
            queue.append((owner, value.__self__))
        elif isinstance(value, FunctionType):
            queue.extend((owner, cell.cell_contents) for cell in value.__closure__ or ())
        elif hasattr(value, "__dict__"):
            queue.extend((f"{type(value).__name__}.{name}", item) for name, item in vars(value).items())
