"""The stages of the tree grower, inlined into `fastml._kernels.grow`."""
