"""Parse the command line, call one function, render its result."""
