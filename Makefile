PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
LOWEST_TESTS := tests/compatibility/test_format_1.py tests/cli/test_laptop.py tests/base/test_output.py \
	tests/estimators/mr/test_mr_faults.py tests/estimators/mr/test_mr_files.py tests/benchmark/rubric/test_submission.py \
	tests/benchmark/oracle/test_service.py tests/identification/criteria/test_identify.py tests/models/genetics/test_vcf.py \
	tests/report/test_figures.py tests/benchmark/episodes/test_gym.py

# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-lowest test-extras lint timings notebooks

demo: .venv/.installed
	$(BIN)/causalworld demo

test: .venv/.installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

test-slow: .venv/.installed-dev
	$(BIN)/pytest --quiet -m slow
	LAW_EXAMPLES=50 $(BIN)/pytest --quiet -m "" tests/core/test_laws.py

# The lowest version of each dependency that pyproject.toml allows, without torch, on some quick tests.
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct --editable ".[dask,vcf,simulated,testing]"
	.venv-lowest/bin/pytest --quiet $(LOWEST_TESTS)

# Inspect and verifiers need different versions of openai, so each has an environment of its own.
test-extras:
	for extra in inspect verifiers; do \
		$(PYTHON) -m venv .venv-$$extra && \
		.venv-$$extra/bin/python -m pip install --quiet --editable ".[$$extra,testing]" && \
		.venv-$$extra/bin/pytest --quiet tests/extras/test_$$extra.py || exit 1; done

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

timings: .venv/.installed-dev
	@missed=0; for name in generate peers certify check_trap infer identify proofs images scan gwas study worlds biobank_worlds own_studies first_sample training_worlds episodes tiers frontier features; do \
		echo "== $$name"; $(BIN)/python timings/$$name.py || missed=1; done; exit $$missed

# Runs each at its full size, and saves its output in it.
notebooks: .venv/.installed-dev
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.installed
