# The Python that .venv is made from.
PYTHON ?= python3
# The build of torch: cpu, cuda, or auto, which takes cuda only beside an NVIDIA GPU and keeps one that is installed.
TORCH ?= auto
CPU_INDEX ?= https://download.pytorch.org/whl/cpu

BIN := .venv/bin
# mypy and import-linter need the package in its installed shape.
STATIC := build/static

.PHONY: run test check-wheel lint setup warm rebuild-llama

run: .venv/runnable
	@$(BIN)/watchfloor $(ARGS)

test: warm
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

check-wheel: warm
	$(BIN)/pytest -m wheel

# Fetches the tests' models and compiles the kernels, side by side. Once they are cached it takes seconds.
# The tests start hundreds of processes, so the bytecode is written too, even where PYTHONDONTWRITEBYTECODE is set.
warm: setup
	@$(BIN)/python -m compileall -q console engine models prompts watchfloor
	@$(BIN)/python tests/warm.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf $(STATIC)/watchfloor && mkdir -p $(STATIC)/watchfloor
	@cd $(STATIC)/watchfloor && ln -s $(addprefix ../../../,console engine models prompts watchfloor/api $(wildcard watchfloor/*.py)) .
	cd $(STATIC) && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p watchfloor
	$(BIN)/mypy scripts
	cd $(STATIC) && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

setup: .venv/installed

# Compiles llama.cpp again, for another processor or with other CMAKE_ARGS.
rebuild-llama:
	$(call install,--rebuild-llama)

# Watchfloor alone, which is all that `make run` waits for.
.venv/runnable: pyproject.toml constraints.txt
	$(call install)
	@touch $@

# Watchfloor with the tools of its tests and linters.
.venv/installed: pyproject.toml constraints.txt
	$(call install,--dev)
	@touch $@ .venv/runnable

# A build of torch that is asked for by name replaces the one that is there.
ifneq ($(TORCH),auto)
.PHONY: .venv/runnable .venv/installed
endif

define install
@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Watchfloor needs Python 3.11 or later: make PYTHON=python3.11")'
@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
@$(BIN)/python scripts/install.py --torch '$(TORCH)' --cpu-index '$(CPU_INDEX)' $(1)
endef
