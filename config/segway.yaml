# A planar Segway follows a pitch. In simulation each parameter is off by up to 10%. See docs/robots.md.
robot:
  kind: segway
learning:
  episodes: 4
