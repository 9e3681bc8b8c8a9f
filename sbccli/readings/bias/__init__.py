"""How wrong is the estimate? The simulator may differ from the model, and truths may be fixed."""
