"""Three ways to cut the rows into cells, and two uses for the cells: an index, or their means."""
