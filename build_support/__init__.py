"""What the pip and Bazel builds share."""
