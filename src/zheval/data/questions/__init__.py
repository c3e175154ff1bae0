"""Users' own files of choice questions or open questions."""

from zheval.data.questions.reader import read_questions

__all__ = ["read_questions"]
