"""Many fits at once, on this machine's cores or on any ``concurrent.futures`` executor."""

from midge.batch.chains import sample_chains
from midge.batch.executors import dask_executor
from midge.batch.fits import fit_model, split_table
from midge.batch.journal import journal_path
from midge.batch.scenarios import fit_scenarios, prediction_rows

__all__ = [
    "dask_executor",
    "fit_model",
    "fit_scenarios",
    "journal_path",
    "prediction_rows",
    "sample_chains",
    "split_table",
]
