"""The one table reader, for conditions, parameters and trials, and the one table writer."""

from neuralrft.tables.conditions import read_conditions
from neuralrft.tables.parameters import read_parameters
from neuralrft.tables.sheets import Table
from neuralrft.tables.text import write_table

__all__ = ["Table", "read_conditions", "read_parameters", "write_table"]
