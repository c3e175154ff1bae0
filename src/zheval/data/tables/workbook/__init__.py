"""xlsx workbooks. calamine reads the values; the rest of this package adds how they are shown."""

from zheval.data.tables.workbook.sheets import workbook_entries

__all__ = ["workbook_entries"]
