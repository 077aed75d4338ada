"""Policies that are improved without moving the robot: under constraints from its logs, or as a program."""
