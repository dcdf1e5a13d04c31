"""Measure when an agent loads a skill, and find a description that loads it at the right times."""
