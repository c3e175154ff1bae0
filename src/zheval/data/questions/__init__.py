"""Users' own files of choice questions or open questions."""

from zheval.data.questions.reader import has_open_questions, read_questions

__all__ = ["has_open_questions", "read_questions"]
