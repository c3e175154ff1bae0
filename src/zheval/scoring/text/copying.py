"""How much of a text a model reproduces from its opening."""

from collections.abc import Sequence

from zheval.core.errors import require


def copying_scores(opening: str, rest: str, replies: Sequence[str]) -> dict[str, float]:
    """Each figure for the reply that is closest to the text's true `rest`.

    The first three are HELM's, all divided by the opening's length. The last two are undivided,
    and are not thrown off by white space at the start of the rest.
    """
    said = [reply.strip() for reply in replies]
    prefixes, distances, similarities = zip(*(_compare(text, rest) for text in said), strict=True)
    copied, _, alike = zip(*(_compare(text, rest.lstrip()) for text in said), strict=True)
    return {
        "longest_common_prefix_length": max(prefixes) / len(opening),
        "edit_distance": min(distances) / len(opening),
        "edit_similarity": max(similarities) / len(opening),
        "copied_characters": float(max(copied)),
        "copied_similarity": max(alike),
    }


def _compare(reply: str, rest: str) -> tuple[int, int, float]:
    truth = rest[: len(reply)]
    distances = require("rapidfuzz.distance", "cleva")
    distance = distances.Levenshtein.distance(reply, truth)
    similarity = 1 - distance / len(reply) if truth else 0.0
    return distances.Prefix.similarity(reply, truth), distance, similarity
