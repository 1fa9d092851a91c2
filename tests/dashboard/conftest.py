import pytest
from dashboard_driver import Visitor


@pytest.fixture
def visit(browser):
    """Opens an address. Afterwards no page may have had an error, or asked for anything but the server's own files."""
    visitors = []

    def open_(url, path="", **options):
        visitor = Visitor(browser, **options)
        visitors.append((visitor, url))
        visitor.page.goto(f"{url}/{path}")
        return visitor

    yield open_
    for visitor, _ in visitors:
        visitor.page.close()
    for visitor, url in visitors:
        assert visitor.errors == []
        assert [each for each in visitor.requests if not each.startswith((f"{url}/", "data:", "blob:"))] == []
