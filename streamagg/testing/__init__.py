"""Test tables without a broker."""

from streamagg.testing.replaying import replay, replay_async

__all__ = ["replay", "replay_async"]
