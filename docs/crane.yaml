robot:
  kind: crane:Crane
sim:
  parameter_error: 0.3
