"""Run jobs on this computer's cores or on a Ray cluster, and outlive the loss of a worker."""
