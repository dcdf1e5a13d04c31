"""What a user can ask for: a module or a package for each command."""
