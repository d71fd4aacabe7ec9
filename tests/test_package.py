from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

import fastml
from fastml._kernels import CPU_LEVEL, LEVELS, available_levels, cpu

PRINT_LEVEL = "from fastml._kernels.target import compiled_level; print(compiled_level())"


def test_cpu_detection_agrees_with_numpy():
    needs = {"baseline": [], "avx2": ["AVX2", "FMA3"], "avx512": ["AVX512_SKX"]}
    expected = [level for level in LEVELS if all(map(__cpu_features__.get, needs[level]))]
    assert list(cpu.supported_levels()) == expected


@pytest.mark.parametrize("level", available_levels())
def test_fastml_cpu_picks_the_level(level, run_python, monkeypatch):
    monkeypatch.setenv("FASTML_CPU", level)
    assert run_python(PRINT_LEVEL).stdout.strip() == level


@pytest.mark.parametrize("setting", ["", "avx512"])
def test_the_best_level_that_runs_here_is_the_default_and_the_limit(
    setting, run_python, monkeypatch
):
    monkeypatch.setenv("FASTML_CPU", setting)
    assert run_python(PRINT_LEVEL).stdout.strip() == available_levels()[-1]


def test_an_unknown_level_is_refused_with_the_choices(run_python, monkeypatch):
    monkeypatch.setenv("FASTML_CPU", "sse9")
    error = run_python("import fastml").stderr
    assert "FASTML_CPU must be one of baseline, avx2, avx512; got 'sse9'" in error


def test_importing_the_unbuilt_source_folder_says_what_to_do(run_python):
    # -S hides site-packages, and with it the editable install.
    error = run_python("import fastml", flags=["-S"], cwd=Path(__file__).parents[1]).stderr
    assert "a source folder with no compiled kernels. Run `pip install .`" in error


def test_import_leaves_slow_packages_alone(run_python):
    loaded = set(run_python("import fastml, sys; print(*sys.modules)").stdout.split())
    assert "fastml" in loaded
    assert not loaded & {"joblib", "pandas", "polars", "scipy.sparse", "sklearn", "tqdm"}


def test_version_is_the_installed_one():
    assert fastml.__version__ == metadata.version("fastml")


def test_show_versions_reports_the_level_threads_and_packages(capsys, monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "7")
    fastml.show_versions()
    facts = dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert facts["CPU level"].split()[0] == CPU_LEVEL
    assert facts["threads"] == "7"
    assert facts["fastml"] == fastml.__version__
    assert facts["numpy"] == np.__version__
