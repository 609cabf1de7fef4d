"""Train with JAX: python jax_training.py DATA_SET"""

import sys

import jax
import jax.numpy as jnp

import pixfeed as pf

# drop_last keeps one shape, so that the step is compiled once.
options = {"batch_size": 8, "shuffle": True, "drop_last": True, "layout": "NHWC", "fields": ("image", "label")}
loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_eval(32), to="jax", **options)


def loss_of(weights, images, labels):
    scores = jax.nn.log_softmax(images.reshape(len(images), -1) @ weights)
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


step = jax.jit(jax.value_and_grad(loss_of))
weights = jnp.zeros((32 * 32 * 3, len(loader.source.classes)))
for epoch in range(3):
    for images, labels in loader:
        loss, gradient = step(weights, images, labels)
        weights -= 0.001 * gradient
    print(f"epoch {epoch}: loss {loss:.3f}")
