"""Tables as people save them, read into numbers: CSV and Parquet files, and DataFrames.

A `TableReader` takes cells from a source, and says which is wrong. `Context` and `actions_of` make spaces of columns.
"""

from rlsim.tables.encoding import Context as Context
from rlsim.tables.encoding import action_names as action_names
from rlsim.tables.encoding import action_numbers as action_numbers
from rlsim.tables.encoding import actions_of as actions_of
from rlsim.tables.reader import TableReader as TableReader
