# Every target does its own set-up, in .venv/.
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test,view,virtual
PY = $(VENV)/bin/python
PIRLINK = $(VENV)/bin/pirlink

BUILT_FROM = pyproject.toml setup.py $(shell find cext/pircore/core -type f) $(wildcard cext/pircore/bindings/*.*)
BENCHMARKS ?= $(basename $(notdir $(shell grep -l '^if __name__' tools/bench/*.py)))

.PHONY: install demo test lint docs bench clean

install: $(VENV)/with-$(EXTRAS)

demo: $(VENV)/with-pirlink
	$(PIRLINK) run --out demo.db --force
	$(PIRLINK) compare --windows 400
	$(PIRLINK) report demo.db --out demo.html --force

test: lint docs
	$(PY) -m pytest -n auto --dist loadfile -ra --durations 10

lint: install build/stubs/stdlib build/packages/pirboards
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy
	$(PY) -m mypy --config-file tools/mypy-board.toml
	PYTHONPATH=build/packages $(VENV)/bin/lint-imports

docs: install
	$(PY) -m mkdocs build

bench: $(VENV)/with-bench
	@for name in $(BENCHMARKS); do \
		printf '\n## %s\n\n' $$name; $(PY) -m tools.bench.$$name || failed="$$failed $$name"; \
	done; test -z "$$failed" || { echo "Failed:$$failed" >&2; exit 1; }

clean:
	rm -rf .venv build demo.db demo.html cext/pircore/_native.* cext/pircore/_calls.py

$(PY):
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-pirlink: $(BUILT_FROM) | $(PY)
	$(PY) -m pip install --quiet --editable .
	@touch $@

$(VENV)/with-%: pyproject.toml | $(VENV)/with-pirlink
	$(PY) -m pip install --quiet --editable '.[$*]'
	@touch $@

# These stubs replace the standard library's, so they stay out of the environment.
build/stubs/stdlib: | $(PY)
	$(PY) -m pip install --quiet --target build/stubs 'micropython-nrf-seeed-xiao-nrf52-stubs==1.29.*'

# mypy knows a package only by its directory's name.
build/packages/pirboards:
	mkdir -p $(@D)
	ln -sfn ../../boards $@
