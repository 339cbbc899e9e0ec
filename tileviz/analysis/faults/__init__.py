"""What a trace shows to be wrong."""
