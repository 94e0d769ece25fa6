"""Every kernel that a chapter prints, under one import that does not change when a file moves."""

from lsqlearn.autodiff.sparse_tape import accumulate
from lsqlearn.core.kernel import kernel
from lsqlearn.core.losses import reweigh, rho, weight
from lsqlearn.core.reweighting import iterates
from lsqlearn.core.vectors import dot
from lsqlearn.linalg.design import load_block, multiply
from lsqlearn.linalg.householder import (
    choose_mirror,
    householder_fold,
    reflect,
    ridge_triangle,
    solve_triangle,
)
from lsqlearn.linalg.triangular import back_substitute, cholesky, forward_substitute
from lsqlearn.linear.cg.cgls import cgls
from lsqlearn.linear.cg.incomplete_cholesky import eliminate
from lsqlearn.linear.descent.epochs import epoch
from lsqlearn.linear.direct.active_set import active_set
from lsqlearn.linear.direct.normal_equations import form_normal_equations, solve_normal_equations
from lsqlearn.linear.direct.qr import reflect_to_triangle
from lsqlearn.linear.lasso.coordinate_descent import soft_threshold, sweep
from lsqlearn.nonlinear.curves.counts import deviance_residual
from lsqlearn.nonlinear.curves.distances import approach
from lsqlearn.nonlinear.iteration import iterate, stopping_test
from lsqlearn.nonlinear.linearisation import damped_solve
from lsqlearn.nonlinear.search.projection import project
from lsqlearn.nonlinear.steps.dogleg import cauchy_point, dogleg_step, next_delta
from lsqlearn.nonlinear.steps.gauss_newton import gauss_newton_step
from lsqlearn.nonlinear.steps.levenberg_marquardt import lm_step, next_mu
from lsqlearn.nonlinear.steps.newton import newton_step
from lsqlearn.robust.consensus.starts import anneal, fill_biweight_roots
from lsqlearn.robust.irls.weighted_fit import irls_steps
from lsqlearn.robust.ransac.scores import judge, mixture_cost
from lsqlearn.robust.ransac.trials import run_trials
from lsqlearn.robust.robust_pca import pursue
from lsqlearn.robust.rows import Rows
from lsqlearn.robust.sampling import fit_random_sample
from lsqlearn.robust.ssr3.line_search import weighted_median
from lsqlearn.robust.ssr3.simplex import Vertex, descend, steepest_edge
from lsqlearn.robust.ssr3.ssr3 import fill_distances, rounds, update_weights
