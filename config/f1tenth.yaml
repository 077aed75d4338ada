# An F1TENTH car under speed and steering commands, with the names of f1tenth_system. See docs/your-robot.md.
robot:
  kind: car
  command: velocity
  rate_hz: 50
task:
  kind: line                  # on hardware, `reference:` is your track: x, y, right and left width
  speed: 4.0
  grip: 0.7
perception:
  sensors:
    # The VESC's odometry computes its pose and yaw rate from the steering command, so only its speed is used.
    - {topic: /odom, type: odometry, fields: [speed], xyz: [-0.17, 0, 0], noise: {speed: 0.05}}
    # A localiser's pose of the lidar.
    - {topic: /pf/viz/inferred_pose, type: pose, xyz: [0.1, 0, 0], rate_hz: 40, delay: 0.02}
ros:
  command_topic: /drive
  command_message: ackermann  # needs ackermann_msgs; or twist
  applied_topic: /ackermann_cmd
