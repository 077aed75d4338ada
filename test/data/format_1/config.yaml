robot:
  kind: arm
  urdf: robot.urdf
  xacro_arguments: {}
  joints: [shoulder, elbow]
  passive: []
  command: effort
  driver_adds_gravity: null
  rate_hz: 100.0
  delay: 0.0
  rotor_inertia: 0.0
  tool:
    link: null
    mass: 0.0
    size: [0.0, 0.0, 0.0]
limits: {position: null, velocity: null, acceleration: null, effort: null, effort_rate: null}
task: {reference: reference.csv, home: null, duration: 5.0}
control: {expert: ilqr, bandwidth: null, tube: 0.05, abort_error: 0.5}
learning: {episodes: 2, policy_iterations: 6}
ros: {state_topic: /joint_states, command_topic: /forward_effort_controller/commands}
log: null
sim:
  payload: null
  friction: [0.01, 0.03]
  damping: [0.01, 0.03]
  rotor_inertia: [0.5, 1.5]
  motor_gain: [0.85, 1.15]
  delay_steps: [1, 2]
  position_noise: 5.0e-05
  velocity_noise: 0.005
  unmodelled: [0.01, 0.03]
  unmodelled_kind: cable
