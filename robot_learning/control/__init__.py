"""Everything that runs on the robot: solver, estimator, policy, filter and guard."""
