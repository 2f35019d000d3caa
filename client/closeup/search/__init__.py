"""Finds objects in an archive by a picture or by words. Running it needs the [search] extra."""

from closeup.search.index import Index
from closeup.search.index_job import IndexJob
from closeup.search.matches import Match, Matches
from closeup.search.search_job import SearchJob
from closeup.search.summary import IndexSummary

__all__ = ["Index", "IndexJob", "IndexSummary", "Match", "Matches", "SearchJob"]
