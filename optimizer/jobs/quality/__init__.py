"""Output quality: the same work with and without the skill, graded."""
