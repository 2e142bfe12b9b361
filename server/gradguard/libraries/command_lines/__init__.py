"""The libraries that turn a command line into options."""
