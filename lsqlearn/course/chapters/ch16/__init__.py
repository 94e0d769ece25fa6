"""Figures and explorers for chapter 16, The contest: hyperplanes and faces."""

from lsqlearn.course.chapters.ch16.graduation import annealing, valleys
from lsqlearn.course.chapters.ch16.hyperplanes import duel, scoreboard, six_kinds
from lsqlearn.course.chapters.ch16.occlusion import covered_face, error_maps, faces, gallery
from lsqlearn.course.chapters.ch16.race import equal_time
from lsqlearn.course.chapters.ch16.rivals import split_residual, split_table
