"""Trains a model that uses each operator family under a `tf.distribute` strategy.

python tests/integration/distributed.py mirrored|workers OUTPUT.npz
"""

import sys

import keras
import numpy as np
import tensorflow as tf

import tf_vision_ops as tvo

# The last batch leaves the second replica without examples.
BATCH_SIZES = (4, 3, 1)


def build_model():
    """All weights come before the operators, so they learn only through their gradients."""

    def make_convolution(filters, seed):
        initializer = keras.initializers.RandomNormal(stddev=0.3, seed=seed)
        return keras.layers.Conv2D(filters, 1, kernel_initializer=initializer, activation="tanh")

    first, second = keras.Input((8, 8, 2)), keras.Input((8, 8, 2))
    boxes = keras.Input((3, 4))
    encode = make_convolution(3, seed=1)
    a, b = encode(first), encode(second)
    flow = make_convolution(2, seed=2)(first)
    volume = tvo.layers.Correlation(max_displacement=1)([a, tvo.layers.Warp()([b, flow])])
    lookup = tvo.layers.CorrelationLookup(radius=1, levels=1)([a, b, flow + 3])
    window = tvo.layers.Crop(shape=(6, 6), offsets="center")(volume + lookup)
    refined_boxes = boxes + keras.layers.Dense(4, kernel_initializer="zeros")(boxes / 6)
    pooled = tvo.layers.PrRoIPool(2)([window, refined_boxes]) + tvo.layers.RoIAlign(2)(
        [window, refined_boxes]
    )
    return keras.Model([first, second, boxes], pooled)


def generate_batches():
    rng = np.random.default_rng(0)
    for size in BATCH_SIZES:
        low = rng.uniform(0, 3, (size, 3, 2))
        boxes = np.concatenate([low, low + rng.uniform(1, 3, low.shape)], 2)
        inputs = (*rng.normal(size=(2, size, 8, 8, 2)), boxes)
        yield tuple(map(np.float32, inputs)), np.float32(rng.normal(size=(size, 3, 2, 2, 9)))


def train(strategy):
    """Returns the weights before and after, and each local replica's batch size at each step."""
    with strategy.scope():
        model, optimizer = build_model(), keras.optimizers.SGD(0.02, momentum=0.5)
        optimizer.build(model.trainable_variables)
    before = np.concatenate([w.ravel() for w in model.get_weights()])

    def train_step(inputs, target):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((model(inputs) - target) ** 2) / max(BATCH_SIZES)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return tf.shape(target)[0]

    specs = tf.nest.map_structure(
        lambda x: tf.TensorSpec([None, *x.shape[1:]]), next(generate_batches())
    )
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    dataset = tf.data.Dataset.from_generator(generate_batches, output_signature=specs).with_options(
        options
    )
    run = tf.function(lambda batch: strategy.run(train_step, batch), autograph=False)
    sizes = [
        strategy.experimental_local_results(run(batch))
        for batch in strategy.experimental_distribute_dataset(dataset)
    ]
    after = np.concatenate([w.ravel() for w in model.get_weights()])
    return {"before": before, "after": after, "sizes": np.array(sizes)}


def create_mirrored_strategy():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


if __name__ == "__main__":
    tf.config.set_visible_devices([], "GPU")
    strategies = {
        "mirrored": create_mirrored_strategy,
        "workers": tf.distribute.MultiWorkerMirroredStrategy,
    }
    np.savez(sys.argv[2], **train(strategies[sys.argv[1]]()))
