"""The stages of the support vector solver and of its kernels. See smo.pyx."""
