"""Figures and explorers for chapter 13, Consensus: the RANSAC family."""

from lsqlearn.course.chapters.ch13.sampling import (
    charges,
    landscape,
    stars,
    threshold,
    trial_by_trial,
    trials_required,
)
from lsqlearn.course.chapters.ch13.vision import matches, two_views
