"""Optimize a description."""
