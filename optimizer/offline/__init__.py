"""What works with no model: the estimate of what loads, a writer, and shortening."""
