# Each target installs what it needs into VENV. ARGS is passed on to pytest and the benchmarks.
PYTHON ?= python3
VENV ?= .venv
# meson looks for Cython and ninja on the path.
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo test test-sanitized test-oldest lint docs check-wheel race scaling sweep dev

demo: dev $(VENV)/demo.group
	$(VENV)/bin/python docs/examples/quickstart.py

# The whole suite runs at the best CPU level, and these tests at each lower one too.
AT_EACH_LEVEL = tests/kernels tests/files/test_released.py
test: dev $(VENV)/test.group
	$(TEST_ENV) python -m pytest $(ARGS)
	for level in $$($(TEST_ENV) python -c 'import fastml._kernels as k; print(*k.available_levels()[:-1])'); \
	do FASTML_CPU=$$level $(TEST_ENV) python -m pytest $(AT_EACH_LEVEL) || exit; done

# Python itself is not sanitized, so the run-time libraries are preloaded. It also leaks by design.
# Checks of scope would keep every vector in memory, and Cython's variables last the whole function.
test-sanitized:
	$(MAKE) test VENV=.venv-sanitized CXXFLAGS="-g1 -fno-sanitize-address-use-after-scope" \
	  OPTIONS="bounds_checks=true b_sanitize=address,undefined b_lundef=false optimization=2 $(OPTIONS)" \
	  TEST_ENV="LD_PRELOAD='$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)' \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:log_path=$(CURDIR)/.venv-sanitized/report \
	    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1:log_path=$(CURDIR)/.venv-sanitized/report"

# Pins each package that has a lower bound to it: dependencies, extras, build tools and test tools.
test-oldest:
	mkdir -p build
	grep -o '"[A-Za-z][^"]*>=[0-9.]*' pyproject.toml | sed 's/"//; s/\[.*]//; s/>=/==/' > build/oldest.txt
	PIP_CONSTRAINT=$(CURDIR)/build/oldest.txt $(MAKE) test VENV=.venv-oldest OPTIONS=cpu_levels=baseline

# import-linter reads the source folder, which the editable install would hide from it.
lint: dev $(VENV)/lint.group
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/cython-lint fastml
	$(VENV)/bin/mypy
	MESONPY_EDITABLE_SKIP=$(CURDIR)/$(VENV)/build $(VENV)/bin/lint-imports --no-logo

docs: dev $(VENV)/docs.group
	$(VENV)/bin/sphinx-build --quiet --fail-on-warning docs build/site

# Builds the last commit as an sdist and then a wheel, and uses it with nothing else installed.
check-wheel: $(VENV)/dist.group
	rm -rf build/wheel
	$(VENV)/bin/python -m build --outdir build/wheel -Csetup-args=-Dcpu_levels=baseline
	[ "$$(uname)" != Linux ] || $(VENV)/bin/auditwheel repair --wheel-dir build/wheel/repaired build/wheel/*.whl
	$(VENV)/bin/python -m venv build/wheel/venv
	build/wheel/venv/bin/pip install --quiet build/wheel/*.whl
	build/wheel/venv/bin/python -I tests/use_installed.py

race scaling sweep: dev $(VENV)/race.group
	$(VENV)/bin/python -m benchmarks.$@ $(ARGS)

# An editable install: importing fastml recompiles the kernels that changed.
dev: $(VENV)/fastml.installed

$(VENV)/fastml.installed: $(VENV)/build.group
	$(VENV)/bin/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=$(VENV)/build \
	  $(OPTIONS:%=-Csetup-args=-D%)
	touch $@

.PRECIOUS: $(VENV)/%.group
$(VENV)/%.group: pyproject.toml $(VENV)/created
	$(VENV)/bin/pip install --quiet --group $*
	touch $@

$(VENV)/created:
	$(PYTHON) -m venv --upgrade-deps $(VENV)
	touch $@
