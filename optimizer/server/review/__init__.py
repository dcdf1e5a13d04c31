"""The routes that only the app needs, and its files."""
