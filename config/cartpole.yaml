# A cart swings a pole up, in MC-PILCO's set-up. In simulation the masses and the pole's length are up
# to 50% off. See docs/robots.md.
robot:
  kind: arm
  urdf: ../sim/cartpole.urdf
  passive: [pole]
  physics: true     # false: learn with no model at all
  driver_adds_gravity: false
  rate_hz: 20
limits:
  effort_rate: 400
  acceleration: 12    # what the guard may count on to stop the cart before the end of the rail
task:
  home: [0.0, 0.0]
  goal: [0.0, 3.141592653589793]
  duration: 3
learning:
  episodes: 3
sim:
  mass: [0.5, 1.5]
  size: [0.5, 1.5]
  payload: 0
  friction: 0
  damping: 0
  rotor_inertia: 0
  motor_gain: 1
  unmodelled: 0
  delay_steps: 0
  position_noise: 0.01
  velocity_noise: 0.01
  start_noise: 0.01
