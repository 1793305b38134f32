"""The server and the command line. Only the command, routes and messages are public."""
