"""CmdStan: finding it, compiling with it, running a program and reading its output."""
