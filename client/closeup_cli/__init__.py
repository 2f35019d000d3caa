"""The `closeup` command. It uses only the SDK's public names, and has none of its own."""
