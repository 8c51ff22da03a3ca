"""The tools around the compiler and the runtime.

The command line is their public face. The names below offer some of it to notebooks.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playbookc.notebook import Report, backtest, learn, try_condition

__all__ = ["Report", "backtest", "learn", "try_condition"]


def __getattr__(name: str) -> Any:
    # Imported only now, so that no command pays for it.
    if name not in __all__:
        raise AttributeError(f"module 'playbookc' has no attribute {name!r}")
    from playbookc import notebook

    return getattr(notebook, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
