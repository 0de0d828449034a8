"""Trains the classifier with each batch split over four devices, with a decompiled step.

Run it as `python examples/data_parallel.py`. The four devices are simulated on the CPU.
"""

import jax
import numpy as np
from classifier import batch, cross_entropy, descend, initial_params, train
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

DEVICES = 4


def shard_loss(params, images, labels):
    return lax.pmean(cross_entropy(params, images, labels), "batch")


def shard_step(params, images, labels):
    # The parameters are the same on every device, so JAX sums their gradients over the devices.
    loss, grads = jax.value_and_grad(shard_loss)(params, images, labels)
    return descend(params, grads), loss


def train_step(params, images, labels):
    mesh = Mesh(np.array(jax.devices()[:DEVICES]), ("batch",))
    specs = (P(), P("batch"), P("batch"))
    step = jax.shard_map(shard_step, mesh=mesh, in_specs=specs, out_specs=P())
    return step(params, images, labels)


def main():
    return train(train_step, initial_params(), batch)


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", DEVICES)
    main()
