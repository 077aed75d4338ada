"""PyBullet plants. They share no dynamics code with the models."""
