"""Imitation: from a teacher that can be asked, from a person, or from logs, to a taught policy or a style."""
