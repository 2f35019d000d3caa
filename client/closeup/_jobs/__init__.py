"""What the jobs share: reaching a server, sending photos, and knowing the files that are read."""
