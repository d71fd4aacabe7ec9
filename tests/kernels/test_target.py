from fastml._kernels import CPU_LEVEL
from fastml._kernels.target import compiled_level


def test_kernels_are_compiled_for_the_chosen_level():
    assert compiled_level() == CPU_LEVEL


def test_kernels_keep_their_module_name_at_every_level():
    assert compiled_level.__module__ == "fastml._kernels.target"
