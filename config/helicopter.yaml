# An aerobatic helicopter flies the nose-in funnel. In simulation its mass, centre of gravity, control
# gains and rotor lag are off, there is a gusty wind, and its rotor flaps back. See docs/robots.md.
robot:
  kind: helicopter
task:
  kind: funnel    # or hover; or give `reference:`, a CSV file with time, x, y, z and yaw
learning:
  episodes: 3
