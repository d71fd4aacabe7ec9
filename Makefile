# Each target installs what it needs into .venv. ARGS is passed on to pytest and the benchmarks.
PYTHON ?= python3
# meson looks for Cython and ninja on the path.
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test lint check-wheel race scaling dev

demo: dev .venv/demo.group
	.venv/bin/python docs/examples/quickstart.py

# The whole suite runs at the best CPU level, and the kernels' tests at each lower one too.
test: dev .venv/test.group
	.venv/bin/python -m pytest $(ARGS)
	for level in $$(python -c 'import fastml._kernels as k; print(*k.available_levels()[:-1])'); \
	do FASTML_CPU=$$level python -m pytest tests/kernels || exit; done

# import-linter reads the source folder, which the editable install would hide from it.
lint: dev .venv/lint.group
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/cython-lint fastml
	.venv/bin/mypy
	MESONPY_EDITABLE_SKIP=$(CURDIR)/.venv/build .venv/bin/lint-imports --no-logo

# Builds the last commit as an sdist and then a wheel, and uses it with nothing else installed.
check-wheel: .venv/dist.group
	rm -rf build/wheel
	.venv/bin/python -m build --outdir build/wheel -Csetup-args=-Dcpu_levels=baseline
	.venv/bin/python -m venv build/wheel/venv
	build/wheel/venv/bin/pip install --quiet build/wheel/*.whl
	build/wheel/venv/bin/python -I tests/use_installed.py

race scaling: dev .venv/race.group
	.venv/bin/python -m benchmarks.$@ $(ARGS)

# An editable install: importing fastml recompiles the kernels that changed.
dev: .venv/fastml.installed

.venv/fastml.installed: .venv/build.group
	.venv/bin/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=.venv/build
	touch $@

.PRECIOUS: .venv/%.group
.venv/%.group: pyproject.toml .venv/created
	.venv/bin/pip install --quiet --group $*
	touch $@

.venv/created:
	$(PYTHON) -m venv --upgrade-deps .venv
	touch $@
