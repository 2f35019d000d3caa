"""A file for each verb. It parses the flags, calls a job of the SDK, and prints."""
