"""Hides what a cascade finds, in photos and in videos."""
