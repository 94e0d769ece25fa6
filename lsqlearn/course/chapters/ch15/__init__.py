"""Figures and explorers for chapter 15, SSR3."""

from lsqlearn.course.chapters.ch15.echo import echo_rounds, logarithm, recording, responses, static
from lsqlearn.course.chapters.ch15.simplex import kernel_path, subgradients, vertices
from lsqlearn.course.chapters.ch15.traps import captured, masking, outcomes, reweighting, tally
