robot:
  kind: helicopter
  rate_hz: 50.0
  delay: 0.0
  parameters: {}
limits: {position: null, effort: null, effort_rate: null}
task: {kind: hover, reference: null, duration: 3.0, laps: 1.5}
control: {tube: 0.5, abort_error: 2.0}
learning: {method: dpi, episodes: 3, policy_iterations: 6, batch: 6, plants: 7, policy_step: 1.0,
  expert_step: 10.0, epochs: 5000}
ros: {state_topic: /odom, command_topic: /commands}
log: null
sim:
  motor_gain: [0.75, 1.25]
  delay_steps: [1, 1]
  position_noise: 0.01
  velocity_noise: 0.02
  attitude_noise: 0.005
  gyro_noise: 0.01
  mass: [0.8, 1.2]
  lag: [0.03, 0.08]
  centre_of_gravity: 0.01
  wind: [4.0, 4.0]
  gusts: 0.3
  unmodelled: [0.5, 1.5]
