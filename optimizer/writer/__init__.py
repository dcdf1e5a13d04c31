"""The DSPy programs, and the engine that runs them on a client."""
