"""What happens between episodes: model fitting, policy iteration and the gate."""
