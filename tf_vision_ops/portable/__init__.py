"""The operators written in stock TensorFlow ops, one module per family, and `make_portable`.

Each form takes the inputs and attributes of the plugin op that it matches, and a `Mode`. The forms
give the higher derivatives that the plugin's own ops cannot, and replace those ops in portable
graphs. They are slower and use more memory.

Exported forms keep to what LiteRT's built-in ops and tf2onnx have: no float64 beside float32
inputs, no integer division of negative numbers, and no `batch_dims`. Graph optimisers turn a
division by a constant into a product, so nothing that jumps may depend on how a quotient is
rounded.

Calibrated int8 quantization rounds every float tensor to 1/255 of its range, and leaves integer
tensors alone. So positions are split into an integer pixel and a fraction as early as possible,
and comparisons, clamps and indices use the integer. Converters also fold whatever follows from
static shapes, so no such tensor may have an element per pixel.
"""
