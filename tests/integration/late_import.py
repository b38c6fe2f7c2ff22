"""Loads the plugin after TensorFlow's first op, and compiles for XLA. Run it in a new process.

With the plugin's path as its argument it uses `tf.load_op_library`, and not the package.
"""

import sys

import tensorflow as tf

image = tf.reshape(tf.range(3.0), [1, 1, 3, 1]) * 2
flow = tf.broadcast_to([1.0, 0.0], [1, 1, 3, 2])
assert tf.function(tf.reduce_sum, jit_compile=True)(image) == 6

if len(sys.argv) > 1:
    library = tf.load_op_library(sys.argv[1])

    def shift(image, flow):
        return library.VisionOps_Warp(image=image, flow=flow, Toutput=tf.float32)

    def crop_pair(image):
        shape = tf.shape(image)[1:3] - [0, 1]
        return library.VisionOps_Crop(x=image, like=[], shape=[shape], offsets=[tf.constant(0)])
else:
    import tf_vision_ops as tvo

    shift = tvo.warp

    def crop_pair(image):
        return tvo.crop(image, shape=tf.shape(image)[1:3] - [0, 1], offsets=0)

    @tf.function(jit_compile=True)
    def compute_gradient(image):
        return tf.gradients(shift(image, flow), image)[0]

    assert compute_gradient(image).numpy().ravel().tolist() == [0, 1, 1]


# `shape` must reach XLA as a compile-time constant.
@tf.function(jit_compile=True, autograph=False)
def shift_and_crop(image, flow):
    return crop_pair(shift(image, flow))


assert shift_and_crop(image, flow).numpy().ravel().tolist() == [2, 4]
assert ("tf_vision_ops" in sys.modules) == (len(sys.argv) == 1)

# The platforms that the plugin compiles for. Compiling needs no device.
specs = [tf.TensorSpec.from_tensor(tensor) for tensor in (image, flow)]
for platform in ("CPU", "GPU") if tf.test.is_built_with_cuda() else ("CPU",):
    get_ir = shift_and_crop.experimental_get_compiler_ir(*specs)
    try:
        if "vision_ops" in get_ir(stage="hlo", platform_name=platform):
            print(platform)
    except ValueError as error:
        print(error, file=sys.stderr)
