"""What the user's stored conversations show of their skills. No other package reads those conversations."""
