"""Run one node: `python -m robot_learning.ros NAME ...`, as `ros.table` spells it."""

import sys

from robot_learning.ros.process import catch_end_signals, run_node

sys.exit(run_node(sys.argv[1:], catch_end_signals()))
