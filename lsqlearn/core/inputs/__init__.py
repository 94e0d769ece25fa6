"""The door: what the caller passes is checked here, once, and leaves as float64 arrays.

checks.py       one argument: an array, a number or a choice. Start here
containers.py   what frames, masked arrays and quantities say about their numbers
alignment.py    whether the labels of several arguments agree
columns.py      the X of a linear fit, and its new rows
categories.py   columns of labels, and their dummies
bounds.py       limits on the parameters
"""
