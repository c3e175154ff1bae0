"""The one reader and the one writer of tables, JSON and text files."""

from zheval.data.tables.reader import File, Row, read_json, read_json_lines, read_table, read_text
from zheval.data.tables.writer import write_table

__all__ = ["File", "Row", "read_json", "read_json_lines", "read_table", "read_text", "write_table"]
