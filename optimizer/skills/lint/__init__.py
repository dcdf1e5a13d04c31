"""Static checks of skills, with no model."""
