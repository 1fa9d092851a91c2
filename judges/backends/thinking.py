"""Finds a reasoning model's thinking in a text that also holds its answer."""

# The opening and closing marks of most models, of Mistral's, and of gpt-oss.
MARKS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}


def get_trailing_mark(prompt: str) -> str:
    """Returns the opening mark that the chat template wrote at the end of `prompt`, or ""."""
    return next(filter(prompt.rstrip().endswith, MARKS), "")


def get_missing_mark(text: str) -> str:
    """Returns the opening mark of thinking that `text` closes but never opens, or ""."""
    for opening, closing in MARKS.items():
        if closing in text and opening not in text.partition(closing)[0]:
            return opening
    return ""


def starts_with_thinking(text: str) -> bool:
    return text.lstrip().startswith(tuple(MARKS))


def split_thinking(text: str) -> tuple[str, str]:
    """Returns the thinking that `text` starts with, and the answer after it.

    Thinking that is never closed leaves no answer. A mark further on is ordinary text.
    """
    for opening, closing in MARKS.items():
        if text.lstrip().startswith(opening):
            thinking, _, answer = text.lstrip().removeprefix(opening).partition(closing)
            return thinking.strip().removeprefix(opening).lstrip(), answer.lstrip()
    return "", text


def remove_thinking(text: str) -> str:
    """Removes everything that could be thinking from `text`, wherever the marks are."""
    for opening, closing in MARKS.items():
        text = text.rpartition(closing)[2].partition(opening)[0]
    return text.strip()
