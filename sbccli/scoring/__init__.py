"""From stored fits to ranks, CRPS, intervals and the state of the fits. All readings start from these."""
