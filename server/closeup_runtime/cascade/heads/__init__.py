"""A head reads what a network gave for one window. There is a file for each kind."""
