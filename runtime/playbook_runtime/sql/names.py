"""Plain names for awkward columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# Words that DuckDB or PostgreSQL does not take for a column's name without quotes.
_RESERVED = frozenset(
    re.findall(
        r"\w+",
        """all analyse analyze and anti any array as asc asof asymmetric at authorization binary
        both by case cast check collate collation column columns concurrently constraint create
        cross current_date current_time current_timestamp current_user default deferrable desc
        describe distinct do else end except false fetch for foreign freeze from full generated glob
        grant group having ilike in initially inner intersect into is isnull join lambda lateral
        leading left like limit map natural not notnull null offset on only or order outer overlaps
        pivot placing positional primary qualify references returning right select semi show similar
        some struct summarize symmetric table tablesample then to trailing true tuple union unique
        unpack unpivot user using variadic verbose when where window with""",
    )
)


def usable_name(header: str) -> str:
    """Return a name that SQL takes without quotes: `order_total` for `Order Total`."""
    letters = unicodedata.normalize("NFKD", header.casefold())
    # Only Latin accents go. Other scripts need their marks, and SQL takes their letters.
    name = unicodedata.normalize("NFC", re.sub("(?<=[a-z])[\u0300-\u036f]+", "", letters))
    if not name.isidentifier():
        name = "_".join(re.findall(r"[^\W_]+", name)) or "column"
    return f"_{name}" if name[0].isdigit() else f"{name}_" if name in _RESERVED else name


def usable_names(headers: Iterable[str]) -> dict[str, str]:
    """Return a different usable name for each header. Those that would share one are numbered."""
    names = {header: usable_name(header) for header in headers}
    sharing = Counter(names.values())
    taken = set(sharing)
    for header, name in names.items():
        if sharing[name] > 1 and name != header.lower():
            numbered = (f"{name.rstrip('_')}_{n}" for n in range(1, 2 * len(names) + 1))
            names[header] = next(each for each in numbered if each not in taken)
            taken.add(names[header])
    return names
