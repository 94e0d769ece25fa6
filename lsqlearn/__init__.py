"""Least squares on compiled kernels that read like their derivations."""

from numpy import empty as _empty

from lsqlearn import datasets
from lsqlearn.core.errors import ConvergenceError
from lsqlearn.core.fit import Fit, load
from lsqlearn.core.history import History
from lsqlearn.core.losses import Loss
from lsqlearn.inference.comparison import compare
from lsqlearn.linear.cg.conjugate_gradients import conjugate_gradients
from lsqlearn.linear.descent.gradient_descent import gradient_descent
from lsqlearn.linear.lasso.lasso import lasso, lasso_cv, lasso_path
from lsqlearn.linear.ols import ols
from lsqlearn.linear.paths.cross_validation import CrossValidation
from lsqlearn.linear.paths.path import Path
from lsqlearn.linear.ridge.ridge import ridge, ridge_cv, ridge_path
from lsqlearn.nonlinear.curve_fit import curve_fit
from lsqlearn.nonlinear.fits import Fits
from lsqlearn.nonlinear.least_squares import least_squares
from lsqlearn.nonlinear.many import curve_fit_many
from lsqlearn.robust.bprr import bprr
from lsqlearn.robust.consensus.robust_fit import robust_fit
from lsqlearn.robust.irls.irls import irls
from lsqlearn.robust.m_estimator import m_estimator
from lsqlearn.robust.ransac.ransac import ransac
from lsqlearn.robust.robust_pca import robust_pca
from lsqlearn.robust.rr import rr
from lsqlearn.robust.ssr3.ssr3 import ssr3

# On Linux, memory that a fit frees goes back to the system, unless the process has already freed
# a larger block. Fetching it again, page by page, doubles the time of a fit to 20,000 points.
_empty(4_000_000)

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "CrossValidation",
    "Fit",
    "Fits",
    "History",
    "Loss",
    "Path",
    "bprr",
    "compare",
    "conjugate_gradients",
    "curve_fit",
    "curve_fit_many",
    "datasets",
    "gradient_descent",
    "irls",
    "lasso",
    "lasso_cv",
    "lasso_path",
    "least_squares",
    "load",
    "m_estimator",
    "ols",
    "ransac",
    "ridge",
    "ridge_cv",
    "ridge_path",
    "robust_fit",
    "robust_pca",
    "rr",
    "ssr3",
]
