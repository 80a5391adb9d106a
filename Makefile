# Every target sets up what it needs in $(VENV), at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP_INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# On a Jetson, OpenCV and TensorRT are the system's.
VENV_FLAGS = $(if $(findstring tegra,$(shell uname -r)),--system-site-packages)

.PHONY: demo install test test-jetpack lint bench lock

# The camera goes through the environment, so that the shell never reads a path or a password as code.
demo: export DEMO_CAMERA := $(value CAMERA)
demo: install
	@$(BIN)/edge demo $${DEMO_CAMERA:+--camera "$$DEMO_CAMERA"}

install: $(VENV)/node.stamp

test: lint
	$(BIN)/pytest

# The node's tests on what JetPack 6.2 brings: Python 3.10, for which the lock has numpy 1 and OpenCV 4. No torch.
test-jetpack: .venv-jetpack/jetpack.stamp
	.venv-jetpack/bin/python -c "import cv2, numpy; assert (numpy.__version__[0], cv2.__version__[0]) == ('1', '4')"
	.venv-jetpack/bin/pytest --ignore tests/train --deselect tests/test_installed.py::test_it_works

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/dev.stamp .venv-peer/peer.stamp
	$(BIN)/python -m benchmarks.speed --peer-python .venv-peer/bin/python

# Needs uv. Versions already in the file are kept where they still fit.
lock:
	uv pip compile --quiet pyproject.toml --extra train --extra dev --universal --python-version 3.10 \
		--no-annotate --no-header --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)

$(VENV)/node.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable .
	@touch $@

$(VENV)/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable '.[train,dev]'
	@touch $@ $(VENV)/node.stamp

.venv-jetpack/jetpack.stamp: pyproject.toml constraints.txt
	PYENV_VERSION=3.10 python3.10 -m venv .venv-jetpack
	.venv-jetpack/bin/python $(PIP_INSTALL) --editable '.[dev]'
	@touch $@

# The peer is AGPL and brings its own OpenCV, so it lives apart.
.venv-peer/peer.stamp: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
