# A 1:10 car follows the centre line of a generated track. In simulation its friction, mass, steering
# offset and steering lag are off. See docs/robots.md.
robot:
  kind: car
task:
  kind: line      # or race; `reference:` is a track of your own, as x, y, right and left width
  speed: 6.0      # m/s, or less where that would take more than this share of the learned grip:
  grip: 0.9
learning:
  episodes: 5
