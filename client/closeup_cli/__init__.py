"""The `closeup` command: a file or a folder for each verb. Not public."""
