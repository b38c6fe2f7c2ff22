"""The public functions, in one module per operator family. Import them from `tf_vision_ops`."""
