# A UR5e under position commands, with the names of ur_robot_driver. See docs/your-robot.md.
robot:
  kind: arm
  urdf: ../sim/ur5e.urdf      # on hardware: /robot_description, which has your arm's calibration
  joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
  command: position
  rate_hz: 500
# Hardware starts only once you have given the free space, `limits.position`, or a `task.reference`:
# limits:
#   workspace: {x: [-0.4, 0.9], y: [-0.7, 0.7], z: [0.0, 1.2]}
task:
  home: [0.0, -1.57, 1.2, -1.2, -1.57, 0.0]
ros:
  state_topic: /joint_states
  command_topic: /forward_position_controller/commands
  running_topic: /io_and_status_controller/robot_program_running
  speed_scaling_topic: /speed_scaling_state_broadcaster/speed_scaling
