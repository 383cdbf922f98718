PYTHON ?= python3
BIN := .venv/bin
# mypy and import-linter need the package in its installed shape.
STATIC := build/static

.PHONY: run test check-wheel lint setup warm

run: setup
	@$(BIN)/watchfloor $(ARGS)

test: warm
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

check-wheel: warm
	$(BIN)/pytest -m wheel

# Fetches the tests' models and compiles the kernel, side by side. Once they are cached it takes seconds.
warm: setup
	@$(BIN)/python tests/warm.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf $(STATIC)/watchfloor && mkdir -p $(STATIC)/watchfloor
	@cd $(STATIC)/watchfloor && ln -s $(addprefix ../../../,console engine models prompts $(wildcard watchfloor/*.py)) .
	cd $(STATIC) && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p watchfloor
	cd $(STATIC) && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Watchfloor needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Setting up .venv. The first time, llama.cpp is compiled, which takes about six minutes on two cores."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
