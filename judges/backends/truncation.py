"""Removes the middle of a long text: a refusal tends to be at its start, a reversal at its end."""

from voirdire.judges.backends.base import Texts

# A shorter excerpt is too little to label.
MIN_CHARACTERS = 100


def truncate_texts(texts: Texts, max_characters: int | None) -> Texts:
    """Keeps at most `max_characters` of each of `texts`."""
    if max_characters is None:
        return texts
    return tuple(_truncate_text(text, max_characters) for text in texts)


def reduce_limit(texts: Texts, max_characters: int | None, factor: float) -> int | None:
    """Returns the next limit to try, about `factor` times the last, or None if it is too low."""
    max_length = max(map(len, texts), default=0)
    limit = int(factor * min(max_length, max_characters or max_length))
    return limit if limit >= MIN_CHARACTERS else None


def _truncate_text(text: str, max_characters: int) -> str:
    removed_count = len(text) - max_characters
    if removed_count <= 0:
        return text
    head_length = max_characters - max_characters // 2
    head, tail = text[:head_length], text[head_length + removed_count :]
    return f"{head}\n[... {removed_count} characters left out ...]\n{tail}"
