"""Draws that were made elsewhere: CmdStan's CSV, and the tables of R's posterior and of ArviZ."""
