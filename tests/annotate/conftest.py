"""Fixtures for reading the workbooks that annotators get."""

import re

import pytest


@pytest.fixture
def read_choices():
    """Returns the levels that a drop-down offers in row 2, given the answers in that row."""

    def evaluate(book, cell):
        if cell.data_type != "f":
            return cell.value
        for answer, level in re.findall(r'Labels!\$(\w+)&""=Rubric!\$A\$(\d+)', cell.value):
            if str(book["Labels"][answer].value) == book["Rubric"][f"A{level}"].value:
                return ""
        return book["Rubric"][f"A{re.findall(r'\d+', cell.value)[-1]}"].value

    def read(book, validation):
        tab, area = validation.formula1.split("!")
        values = (evaluate(book, cell) for row in book[tab][area] for cell in row)
        return tuple(filter(None, values))

    return read
