"""The classical controller of each kind of robot, which `evaluate` calls `pid`."""
