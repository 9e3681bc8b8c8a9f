"""Stan's language: its grammar, the syntax tree, printing a tree, and what depends on what."""
