PYTHON ?= python$(shell cat .python-version)
# One environment for each interpreter, so that none is reused by another.
VENV ?= .venv$(if $(filter file,$(origin PYTHON)),,-$(notdir $(PYTHON)))
BIN = $(VENV)/bin

.PHONY: demo test lint docs install

demo: $(VENV)/.base
	mkdir -p build
	$(BIN)/agnz example legacy -o build/sweep.fits --overwrite
	$(BIN)/agnz predict build/sweep.fits --model general -o build/demo.fits --overwrite
	$(BIN)/agnz predict --model radio w1mpro=14.9+-0.04 w2mpro=14.7+-0.07 radio_flux_mjy=25

install: $(VENV)/.development

test: install
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/sphinx-build --fail-on-warning --quiet docs build/docs

$(VENV)/.created: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || { \
	    echo "$(PYTHON) was not found, or is older than 3.14. Install Python 3.14, or name it with PYTHON=/path/to/python."; \
	    echo "The demo also runs on 3.15 (make demo PYTHON=python3.15); the tests need h5py, which does not."; \
	    exit 1; } >&2
	$(PYTHON) -m venv $(VENV)
	touch $@

$(VENV)/.base: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet -e .
	touch $@

# Most of these libraries' modules are never imported, and compiling them all takes minutes.
$(VENV)/.development: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --no-compile -e ".[test,lint,docs]"
	touch $@
