# Every target sets up what it needs in $(VENV), at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP_INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Much of the tests' time is spent waiting for other processes. torch and BLAS get one thread, so as not to spin meanwhile.
PYTEST_FLAGS ?= --numprocesses 2 --dist loadfile
# On a Jetson, OpenCV and TensorRT are the system's.
VENV_FLAGS = $(if $(findstring tegra,$(shell uname -r)),--system-site-packages)

.PHONY: demo install test test-jetpack system-parts lint bench starter lock

# The camera goes through the environment, so that the shell never reads a path or a password as code.
demo: export DEMO_CAMERA := $(value CAMERA)
demo: $(VENV)/dashboard.stamp
	@$(BIN)/edge demo $${DEMO_CAMERA:+--camera "$$DEMO_CAMERA"}

install: $(VENV)/node.stamp

test: lint system-parts
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST_FLAGS)

# What depends on the versions that JetPack 6.2 brings: Python 3.10, for which the lock has numpy 1, OpenCV 4 and
# SQLAlchemy 2.0. No torch.
JETPACK_TESTS = tests/engine/test_diagnoser.py tests/engine/test_pictures.py tests/engine/test_quality.py \
	tests/engine/test_resize.py tests/engine/test_visushrink.py \
	tests/edge/test_capture.py tests/edge/test_delivery.py tests/edge/test_findings.py tests/edge/test_position.py \
	tests/edge/test_settings.py tests/edge/dashboard/test_outlines.py tests/edge/dashboard/test_review.py \
	tests/edge/test_patrol.py::test_a_robot_directs_a_node_that_reports_to_systemd_and_prometheus \
	tests/test_installed.py::test_the_base_install_has_wheels_for_a_jetson
test-jetpack: .venv-jetpack/jetpack.stamp system-parts
	.venv-jetpack/bin/python -c "import cv2, numpy; assert (numpy.__version__[0], cv2.__version__[0]) == ('1', '4')"
	OMP_NUM_THREADS=1 .venv-jetpack/bin/pytest $(PYTEST_FLAGS) $(JETPACK_TESTS)

# Real peers for the tests, which skip with a reason without them. Only root installs them.
SYSTEM_PARTS = chromium faketime ffmpeg gir1.2-gst-rtsp-server-1.0 gpsd gpsd-clients gstreamer1.0-plugins-good \
	python3-gi strace systemd
system-parts:
	@[ "$$(dpkg-query --show --showformat '$${db:Status-Status}\n' $(SYSTEM_PARTS) 2>&1 | sort -u)" = installed ] || \
		{ [ "$$(id -u)" = 0 ] && apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
			apt-get install -qq --yes --no-install-recommends $(SYSTEM_PARTS) >/dev/null; } || \
		echo "Some tests will skip. To run them: sudo apt-get install $(SYSTEM_PARTS)"

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA is the folder that holds canopy, and for the starter bush, sickness and weeds too.
bench: $(VENV)/dev.stamp .venv-peer/peer.stamp
	$(BIN)/python -m benchmarks.speed "$(DATA)/canopy/test" --peer-python .venv-peer/bin/python

# After a kill, the same command resumes. The first run is short, since it only shows AMC which channels matter.
STARTER_PHOTOS = "$(DATA)/canopy" "$(DATA)/bush" "$(DATA)/sickness" "$(DATA)/weeds"
starter: build/starter/fitted.bundle
	$(BIN)/edge calibrate int8 $(STARTER_PHOTOS) --model $< --out engine/starter/starter.bundle

build/starter/fitted.bundle: build/starter/pruned.bundle
	$(BIN)/edge calibrate confidence $(STARTER_PHOTOS) --model $< --false-alarms 0.1 --unfamiliar 0.25 \
		--min-confidence 0.8 --out $@

build/starter/pruned.bundle: build/starter/whole.bundle
	$(BIN)/edge prune $< $(STARTER_PHOTOS) --method amc --episodes 48 --detector-keep 0.5 --keep 0.6 --no-distil \
		--detector-epochs 14 --epochs 15 --seed 1 --out $@

build/starter/whole.bundle: | $(VENV)/dev.stamp
	$(BIN)/edge train $(STARTER_PHOTOS) --detector new --detector-epochs 1 --epochs 1 --out $@

# Needs uv. Versions already in the file are kept where they still fit.
lock:
	uv pip compile --quiet pyproject.toml --extra dashboard --extra train --extra dev --universal --python-version 3.10 \
		--no-annotate --no-header --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)

$(VENV)/node.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable .
	@touch $@

$(VENV)/dashboard.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable '.[dashboard]'
	@touch $@ $(VENV)/node.stamp

$(VENV)/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable '.[dashboard,train,dev]'
	@touch $@ $(VENV)/node.stamp $(VENV)/dashboard.stamp

.venv-jetpack/jetpack.stamp: pyproject.toml constraints.txt
	PYENV_VERSION=3.10 python3.10 -m venv .venv-jetpack
	.venv-jetpack/bin/python $(PIP_INSTALL) --editable '.[dashboard,dev]'
	@touch $@

# The peer is AGPL and brings its own OpenCV, so it lives apart.
.venv-peer/peer.stamp: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
