"""Participant, behaviour, feature and evidence tables, as people save them."""

from features.tables.ids import find_id_column, index_by_id, join_by_id, match_ids
from features.tables.names import clean_labels, find_column, listing, name_key, suggestion
from features.tables.reading import read_table, read_table_by_id, read_text_table
from features.tables.writing import write_table

__all__ = [
    "clean_labels",
    "find_column",
    "find_id_column",
    "index_by_id",
    "join_by_id",
    "listing",
    "match_ids",
    "name_key",
    "read_table",
    "read_table_by_id",
    "read_text_table",
    "suggestion",
    "write_table",
]
