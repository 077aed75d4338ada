# A 7-joint arm. In simulation it carries a payload, and has friction, rotors, uneven motors, delay
# and a cable, none of which its URDF knows. Every key is described in docs/config.md.
robot:
  kind: arm
  urdf: ../sim/arm.urdf
  command: effort
  driver_adds_gravity: false
  rate_hz: 200
task:
  home: [0.0, 0.4, 0.0, -0.9, 0.0, 0.6, 0.0]
learning:
  episodes: 6
