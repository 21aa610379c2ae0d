"""The use of a PyTorch device: one task at a time, within its free memory, and with sums as the margins assume."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

import torch

from disco_dist.arrays import Array
from disco_dist.errors import RunError
from disco_dist.kernels import threads

ARRAYS_AT_ONCE, LEAST_ROOM, HOST_ROOM, STAGED_BYTES = 4, 1 << 16, 1 << 26, 1 << 24

_turn = threading.Lock()


class Device(NamedTuple):
    name: str
    room: int  # bytes for one array

    def fitting(self, values_each: int) -> int:
        """How many rows of float64 one array may have."""
        return max(1, self.room // (8 * values_each))

    def send(self, array: Array) -> torch.Tensor:
        """A copy on the device. Threads stage it in pinned memory, from which it travels several times as fast."""
        sent = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=self.name)

        def copy(rows: slice) -> None:
            staged = torch.empty_like(sent[rows], device="cpu", pin_memory=sent.is_cuda)
            staged.numpy()[:] = array[rows]
            sent[rows].copy_(staged, non_blocking=True)

        threads.each(copy, threads.slices(len(array), max(1, STAGED_BYTES // max(1, array[:1].nbytes))))
        return sent


def run_on[Outcome](name: str, work: Callable[[Device], Outcome]) -> Outcome:
    """Call `work`, and again with less room each time that the device's memory runs out."""
    with _turn, ExitStack() as stack, torch.autocast(kind := torch.device(name).type, enabled=False):
        for switch in ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation"):
            if getattr(switches := torch.backends.cuda.matmul, switch):
                setattr(switches, switch, False)
                stack.callback(setattr, switches, switch, True)
        stack.callback(torch.cuda.empty_cache)
        room = _free_bytes(torch.empty(0, device=name).device) // ARRAYS_AT_ONCE if kind == "cuda" else HOST_ROOM
        while room >= LEAST_ROOM:
            with suppress(torch.OutOfMemoryError):
                return work(Device(name, room))
            room //= 2
    raise RunError(f"{name} has run out of memory even for small tiles; free some, or use device='cpu'.")


def _free_bytes(gpu: torch.device) -> int:
    free, total = torch.cuda.mem_get_info(gpu)
    return int(min(free, total * torch.cuda.get_per_process_memory_fraction(gpu) - torch.cuda.memory_allocated(gpu)))
