"""Model files, and the safe writing of any file."""
