"""`client.track`. Only entry.py, records.py and names.py load without the [video] extra."""
