# Every target sets up .venv first, from the versions in pins.txt.
PYTHON ?= python3
BIN := .venv/bin
DEMO_MODEL := hf:HuggingFaceTB/SmolLM2-135M-Instruct
WRONG_PYTHON := The versions in pins.txt need Python 3.11 to 3.14. Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12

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
	@$(PYTHON) -c "import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and '$(WRONG_PYTHON)')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint pins.txt --editable ".[dev]"
	@# Python 3.11 reads this file in the locale's encoding, so keep the checkout's own path out of it.
	@for link in .venv/lib/*/site-packages/*zheval.pth; do echo ../../../../src > "$$link"; done
	touch $@

pins:  ## Write pins.txt from what .venv holds now
	{ echo "# The versions that development and CI use. \`make pins\` writes this file."; \
	  $(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//'; } > pins.txt
