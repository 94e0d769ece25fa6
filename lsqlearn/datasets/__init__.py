"""Small classic tables, each with its units and credit. Nothing is downloaded.

Every call reads a fresh copy, so changing one does no harm to the next.
"""

from lsqlearn.datasets.table import Table as Table
from lsqlearn.datasets.table import read_table


def stopping_distances() -> Table:
    """The ``distance`` that a car took to stop from a ``speed``, in 50 trials."""
    return read_table("stopping_distances")


def longley() -> Table:
    """Sixteen years of employment, against six nearly collinear economic series."""
    return read_table("longley")


def engel() -> Table:
    """What 235 households spent on ``food``, against their ``income``."""
    return read_table("engel")


def diabetes() -> Table:
    """The ``progression`` of diabetes in 442 patients, against ten unscaled measurements."""
    return read_table("diabetes")


def co2() -> Table:
    """The ``co2`` in the air at Mauna Loa, by ``week`` and ``year``. Some weeks are missing."""
    return read_table("co2")


def puromycin() -> Table:
    """An enzyme's ``rate`` against ``concentration``. Pick a curve with ``.where(treated=1)``."""
    return read_table("puromycin")


def theophylline() -> Table:
    """A drug's ``concentration`` against ``time``. Pick a person with ``.where(subject=1)``."""
    return read_table("theophylline")


def enso() -> Table:
    """The difference in air ``pressure`` across the Pacific, by ``month``: a NIST test problem."""
    return read_table("enso")


def oxygen_demand() -> Table:
    """The biochemical oxygen ``demand`` of a sample of water against ``time``, in six rows."""
    return read_table("oxygen_demand")


def nile() -> Table:
    """The ``volume`` of water that passed Aswan, by ``year``."""
    return read_table("nile")


def pearson_york() -> Table:
    """Ten points with errors in ``x`` and ``y``, whose ``weight_x`` and ``weight_y`` are 1/σ²."""
    return read_table("pearson_york")


def phone_calls() -> Table:
    """International ``calls`` from Belgium by ``year``, with a run of outliers."""
    return read_table("phone_calls")


def stack_loss() -> Table:
    """A chemical plant's ``loss`` of ammonia on 21 days, against three operating conditions."""
    return read_table("stack_loss")


def cyg_ob1() -> Table:
    """The ``log_light`` of 47 stars against ``log_temperature``, with four leverage points."""
    return read_table("cyg_ob1")


def hawkins_bradu_kass() -> Table:
    """An artificial ``y`` against ``x1``, ``x2`` and ``x3``, with outliers that mask each other."""
    return read_table("hawkins_bradu_kass")
