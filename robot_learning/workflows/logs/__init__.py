"""Logs in and out: rosbag2 and CSV as episodes, and a run as a bag or a URDF."""
