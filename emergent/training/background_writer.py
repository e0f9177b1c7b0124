"""Writes checkpoints in background threads, while a GPU takes the next steps."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from emergent.base.config import AnyDict

WRITER_THREADS = 4

Checkpoint = tuple[Callable[[AnyDict], object], AnyDict]
"""A function that saves a state, and that state. Its ``components`` has a ``state_dict`` for each component."""


class BackgroundWriter:
    """Holds at most one unwritten set of checkpoints. Call `wait` before the process ends."""

    def __init__(self) -> None:
        self._pending: Future[None] | None = None

    def submit(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Copy the checkpoints' tensors on their device, and return before they are written.

        The runs of a pack hold slices of the same storages, so each storage is copied once.
        """
        self.wait()
        copies: dict[int, Tensor] = {}
        for _, state in checkpoints:
            for state_dict in state["components"].values():
                for tensor in state_dict.values():
                    if (storage := tensor.untyped_storage()).data_ptr() not in copies:
                        copies[storage.data_ptr()] = tensor.new_empty(0, dtype=torch.uint8).set_(storage).clone()
        for device in {copy.device for copy in copies.values() if copy.is_cuda}:
            torch.cuda.synchronize(device)
        executor = ThreadPoolExecutor(1)
        self._pending = executor.submit(_write_checkpoints, checkpoints, copies)
        executor.shutdown(wait=False)

    def wait(self) -> None:
        """Block until the submitted checkpoints are on disk. Raises the error of a failed write."""
        if pending := self._pending:
            self._pending = None
            pending.result()


def _write_checkpoints(checkpoints: Sequence[Checkpoint], copies: dict[int, Tensor]) -> None:
    """``copies`` has the bytes of each storage, by the address of the original."""
    storages = {address: _copy_to_host(copies.pop(address)).untyped_storage() for address in list(copies)}

    def find_copy(tensor: Tensor) -> Tensor:
        storage = storages[tensor.untyped_storage().data_ptr()]
        return torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

    def write_checkpoint(checkpoint: Checkpoint) -> None:
        save, state = checkpoint
        components = {
            name: {key: find_copy(tensor) for key, tensor in state_dict.items()}
            for name, state_dict in state["components"].items()
        }
        save(state | {"components": components})

    with ThreadPoolExecutor(WRITER_THREADS) as executor:
        list(executor.map(write_checkpoint, checkpoints))


def _copy_to_host(tensor: Tensor) -> Tensor:
    """On a stream of its own, so that the copy does not wait for the steps that are queued."""
    if not tensor.is_cuda:
        return tensor
    with torch.cuda.stream(torch.cuda.Stream(tensor.device)):
        return tensor.cpu()
