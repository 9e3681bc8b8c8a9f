"""The reference engine: the stock CmdStan build."""
