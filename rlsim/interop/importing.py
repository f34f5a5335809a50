"""Makes a recording of decisions that were logged elsewhere."""

import os
from pathlib import Path
from typing import Any

from rlsim.contract.errors import InputError, import_extra
from rlsim.loading.values import share
from rlsim.runs.recording import Recording, Source
from rlsim.storage.lock import write_lock


def import_log(
    table: Any = None,
    *,
    out: str | os.PathLike[str],
    action: Any = None,
    reward: str | None = None,
    probability: str | None = None,
    context: Any = None,
    categories: Any = None,
    episode: str | None = None,
    terminated: str | None = None,
    continuous: bool = False,
    decimal: str | None = None,
    like: Source | None = None,
    minari: str | None = None,
    discount: float | None = None,
    force: bool | None = False,
) -> Recording:
    """Make a recording of a CSV or Parquet file or a DataFrame, with a decision a row, or of a local Minari dataset.

    action, reward, probability: the columns of what was done, what it earned, and how likely it was.
    context: the columns that were seen first, as a list or as "A,B,pixel*". Text columns are categories.
    categories: columns of the context whose numbers are only names.
    episode: a column that is the same in all rows of an episode. Without it, each row stands alone.
    terminated: a column that is 0 in the last row of an episode that was only cut short.
    continuous: the action is a number, or several, and not one of a few choices.
    decimal: "." or ",", if the table does not show which mark begins a fraction.
    like: a recording whose context, categories and actions this one takes, so that their policies fit each other.
    minari: a dataset's ID, in place of all of the above.
    discount: for learning from episodes (0.99).
    """
    columns: dict[str, Any] = {"action": action, "reward": reward, "probability": probability, "episode": episode}
    columns |= {"context": context, "categories": categories, "terminated": terminated}
    gamma = 0.99 if discount is None else share(discount, "discount")
    if (table is None) == (minari is None):
        raise InputError("Give one source: a table, or the ID of a dataset with `minari=`.")
    if minari and any([*columns.values(), continuous, decimal, like]):
        raise InputError("A Minari dataset says itself what its columns are. Leave out the options for tables.")
    inputs = [Path(one) for one in (table, like) if isinstance(one, str | os.PathLike)]
    with write_lock(Path(out), bool(force), inputs) as lock:
        if minari:
            import_extra("minari", "minari")
            from rlsim.interop.minari_import import import_minari

            import_minari(minari, gamma, lock, Path(out))
        else:
            from rlsim.interop.table_import import LoggedTable

            model = None if like is None else Recording(like).problem
            LoggedTable(table, continuous, decimal, model, **columns).write(gamma, lock, Path(out))
    return Recording(out)
