import pytest

from fastml._core import memory
from fastml._core.memory import require_memory


@pytest.fixture
def container_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    memory._memory_limit.cache_clear()
    yield tmp_path / "memory.max"
    memory._memory_limit.cache_clear()


@pytest.mark.parametrize("content", [None, "max\n", f"{2**62}\n"])
def test_work_beyond_the_machine_is_refused_with_its_size(container_limit, content):
    if content is not None:
        container_limit.write_text(content)
    require_memory(2**20, "a small table")
    with pytest.raises(MemoryError, match=r"A dense table would need 1,048,576\.0 GiB"):
        require_memory(2**50, "a dense table")


def test_a_containers_limit_counts(container_limit):
    container_limit.write_text(f"{2**29}\n")
    require_memory(2**29, "the model")
    with pytest.raises(MemoryError, match=r"need 1\.0 GiB .* at most 0\.5 GiB"):
        require_memory(2**30, "the model")
