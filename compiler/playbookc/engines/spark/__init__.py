"""Spark, for backtests: on this machine, on a cluster, or through Spark Connect."""

from playbook_runtime.adapters.databases.driver import Driver


class Spark(Driver):
    """Spark can neither be made read-only nor keep to a time-out, so runs do not know of it."""

    dialect = "spark"
    schemes = ("spark", "sc")

    def _claims(self, location: str, start: bytes) -> bool:
        return location.lower().startswith("local[")


DRIVER = Spark()
