# A Franka Research 3 under effort commands. Its driver adds gravity. See docs/your-robot.md.
robot:
  kind: arm
  urdf: ../sim/franka.urdf    # on hardware: /robot_description
  joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
  command: effort
  driver_adds_gravity: true
  rate_hz: 200                # the driver runs at 1000; give joint_state_broadcaster `update_rate: 200`
limits:
  effort_rate: [990, 990, 990, 990, 240, 240, 240]   # the driver would clip more than 1000 N·m/s
  # Hardware starts only once you have given the free space, `position`, or a `task.reference`:
  # workspace: {x: [-0.4, 0.9], y: [-0.7, 0.7], z: [0.0, 1.2]}
task:
  home: [0.0, -0.3, 0.0, -1.9, 0.0, 1.9, 0.8]
ros:
  state_topic: /joint_states
  command_topic: /forward_effort_controller/commands
