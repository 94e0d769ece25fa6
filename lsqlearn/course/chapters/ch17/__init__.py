"""Tools, figures and the explorer for chapter 17, Your own data."""

from lsqlearn.course.chapters.ch17.faults import clinic
from lsqlearn.course.chapters.ch17.figures import (
    first_guess,
    first_look,
    influence,
    residual_plots,
    result,
)
from lsqlearn.course.chapters.ch17.reporting import rounded, save_report
from lsqlearn.course.tables.reading import read_table
from lsqlearn.inference.diagnosis import SYMPTOMS, healthy_ranges, linearised, symptoms
