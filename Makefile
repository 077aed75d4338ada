PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
RUN ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)
RUN := $(RUN)

# A sourced ROS always wins: its rclpy is used, and the wheels are not installed over it.
ifdef ROS_DISTRO
VENV_FLAGS := --system-site-packages
EXTRAS := dev
else
EXTRAS := dev,ros
endif
INSTALLED := $(VENV)/.installed-$(EXTRAS)

export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
# Only what is imported gets compiled, and that must be kept: without it, each process takes twice as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint test-offline bench-peers bench

install: $(INSTALLED)

$(INSTALLED): setup.py constraints.txt
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[$(EXTRAS)]"
	$(BIN)/python -c "import robot_learning.cli.offline, robot_learning.workflows.train, torch._dynamo"
	touch $@

demo: install
	@$(BIN)/robot-learning up arm --sim --run $(RUN)
	@$(BIN)/robot-learning evaluate $(RUN)
	@$(BIN)/robot-learning report $(RUN)

test: install
	$(MAKE) --jobs 2 --no-print-directory lint test-offline
	$(BIN)/python -m pytest -m ros

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two workers' threads would spin on each other's cores.
test-offline: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m "not ros" --numprocesses 2 --dist loadfile --no-loadscope-reorder

# `imitation` pins an old Gymnasium, which it does not need.
bench-peers: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/pip install --quiet --no-deps imitation==1.0.1
	for name in solver steps start peer_ilc peer_dagger peer_rl; do $(BIN)/python benchmarks/$$name.py || exit 1; done

bench: bench-peers
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/takeover.py
	$(BIN)/python benchmarks/logs.py
	$(BIN)/python benchmarks/hardware.py
	$(BIN)/python benchmarks/soak.py
	$(BIN)/python benchmarks/arm.py
	$(BIN)/python benchmarks/teaching.py
	$(BIN)/python benchmarks/offline.py
	$(BIN)/python benchmarks/robots.py --curves docs/robots.png
	$(BIN)/python benchmarks/methods.py --epochs 70 --curves docs/methods.png
