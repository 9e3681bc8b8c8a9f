"""Prior SBC: the simulator draws each truth from the prior."""
