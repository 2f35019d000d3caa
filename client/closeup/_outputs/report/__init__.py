"""The HTML report of a job on photos or videos."""
