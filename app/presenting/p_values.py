"""A p-value as a table's cell."""

from voirdire.presenting.findings import NO_VALUE
from voirdire.presenting.report_tables import Count


class PValue(Count):
    """Reads rounded, and is exported in full."""

    def __new__(cls, amount: float) -> PValue:
        cell = str.__new__(cls, "<0.001" if amount < 0.001 else f"{amount:.3f}")
        cell.amount = amount
        return cell


def p_cell(value: float | None) -> str:
    return NO_VALUE if value is None else PValue(value)
