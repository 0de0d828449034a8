"""How shards reach each other as the processes of `torch.distributed`, forwards and backwards."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from unjax.runtime.shards import Shard, current_shard


class Exchange(torch.autograd.Function):
    """A step that all ranks take. The token chains these, so that each rank reverses them all."""

    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, token: Tensor, x: Tensor) -> Any:
        ctx.backward_step = backward
        return token.clone(), forward(x)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, token: Tensor, gradient: Tensor) -> Any:
        return None, None, token, ctx.backward_step(gradient)


@functools.cache
def process_group(world: Any, ranks: tuple[int, ...]) -> Any:
    is_world = len(ranks) == world.size()
    return world if is_world else dist.new_group(list(ranks), use_local_synchronization=True)


def gathered_in(group: Any, x: Tensor) -> Tensor:
    """It goes as bytes, since no back end has every type."""
    own = x.contiguous().reshape(-1).view(torch.uint8)
    parts = [torch.empty_like(own) for _ in range(group.size())]
    dist.all_gather(parts, own, group)
    return torch.cat(parts).view(x.dtype).reshape(len(parts), *x.shape)


def summed_in(group: Any, x: Tensor) -> Tensor:
    if x.dtype not in (torch.float32, torch.float64, torch.int32, torch.int64):
        return gathered_in(group, x).sum(dim=0, dtype=x.dtype)
    total = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total, group=group)
    return total


class RankLink:
    """Carries tensors between the ranks, during one call of a mapped function."""

    def __init__(self, axes: tuple[tuple[str, int], ...]) -> None:
        count, size = math.prod(size for _, size in axes), dist.get_world_size()
        if count != size:
            raise RuntimeError(
                f"the mesh {dict(axes)} needs {count} processes, but there are {size}. Use "
                f"`torchrun --nproc-per-node {count}`, or start no process group to use one."
            )
        self.axes, self.token = axes, torch.zeros((), device="cpu")
        self.addresses = list(itertools.product(*(range(size) for _, size in axes)))

    def run(self, task: Callable[..., Any], args: Sequence[Tensor], mesh: Any) -> Any:
        """Every rank has the whole arguments and results, and gets their whole gradients."""
        to_all = functools.partial(summed_in, dist.group.WORLD)
        args = [self.step(torch.clone, to_all, x) if x.requires_grad else x for x in args]
        entered = current_shard.set(Shard(self.axes, self.addresses[dist.get_rank()], self, mesh))
        try:
            results = task(args)
        finally:
            current_shard.reset(entered)
        share = functools.partial(torch.div, other=len(self.addresses))
        return [self.step(torch.clone, share, x, is_last=True) for x in results]

    def step(self, forward: Any, backward: Any, x: Tensor, is_last: bool = False) -> Tensor:
        if not x.is_floating_point() and not x.is_complex():
            return forward(x)
        token, result = Exchange.apply(forward, backward, self.token, x)
        self.token = self.token if is_last else token
        return result

    def ranks(self, members: Sequence[Any]) -> tuple[list[int], Any]:
        """The place of each member in their group, and the group."""
        ranks = [self.addresses.index(x) for x in members]
        group = process_group(dist.group.WORLD, tuple(sorted(ranks)))
        return [sorted(ranks).index(rank) for rank in ranks], group

    def gather(self, x: Tensor, members: Sequence[Any]) -> Tensor:
        places, group = self.ranks(members)
        gather = functools.partial(gathered_in, group)
        stacked = self.step(gather, lambda g: summed_in(group, g)[group.rank()], x)
        return torch.stack([stacked[place] for place in places])

    def total(self, x: Tensor, members: Sequence[Any]) -> Tensor:
        add_up = functools.partial(summed_in, self.ranks(members)[1])
        return self.step(add_up, add_up, x)
