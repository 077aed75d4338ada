"""ROS 2 nodes: thin shells around the objects that `train` wires together."""
