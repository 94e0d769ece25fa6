"""Figures and explorers for chapter 14, From L0 to L1."""

from lsqlearn.course.chapters.ch14.recovery import (
    good_against_bad,
    isometry,
    phase_diagram,
    smallest_solution,
    spikes,
    worst_change,
)
from lsqlearn.course.chapters.ch14.relaxation import envelope, penalties, stars
from lsqlearn.course.chapters.ch14.self_scaling import lever, own_model
