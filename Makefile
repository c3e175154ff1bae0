# Every target sets up .venv first, from the versions in pins.txt.
PYTHON ?= python3
BIN := .venv/bin
DEMO_MODEL := hf:HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: demo test lint setup pins

demo: setup  ## Evaluate a small model on the bundled sample, and write a report
	$(BIN)/zheval run sample --model $(DEMO_MODEL)
	$(BIN)/zheval export last --format html --out report.html

test: lint  ## Run the checks and the tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.installed

.venv/.installed: pyproject.toml pins.txt
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'zheval needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint pins.txt --editable ".[dev]"
	touch $@

pins:  ## Write pins.txt from what .venv holds now
	{ echo "# The versions that development and CI use. \`make pins\` writes this file."; \
	  $(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//'; } > pins.txt
