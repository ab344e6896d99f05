"""The manual's terminal sessions that need a broker."""

import pytest
from manual import PAGES, Terminal, is_live, sessions


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(is_live, sessions(page)))], ids=lambda p: p.name
)
def test_the_commands_print_what_is_shown(page, kafka, tmp_path, monkeypatch):
    def start_worker(*flags):
        """In place of the last, as they would share a port."""
        for earlier in kafka.workers[-1:]:
            assert earlier.stop() == 0
        worker = kafka.worker(*(tmp_path / f if f.endswith(".py") else f for f in flags))
        monkeypatch.setenv("STREAMAGG_URL", worker.url)

    monkeypatch.setenv("STREAMAGG_BROKER", kafka.address)
    terminal = Terminal(tmp_path, start_worker)
    for session in sessions(page):
        terminal.check(session)
