import numpy as np
import pytest

from lsqlearn.datasets.maps import city_drive, read_g2o

LINES = [
    "VERTEX_SE2 10 0 0 0",
    "EDGE_SE2 10 20 1 0 1.5707963267948966 4 1 0 9 0 16",
    "EDGE_SE2 30 20 0 2 -1.5707963267948966 1 0 0 1 0 1",
    "EDGE_SE2 10 30 1 2 3 1 0 0 1 0 1",
]


def read(tmp_path, text):
    (tmp_path / "map.g2o").write_bytes(text.encode())
    return read_g2o(tmp_path / "map.g2o")


@pytest.mark.parametrize("text", ["\n".join(LINES), "\ufeff# mine\r\n\r\n" + "\t\r\n".join(LINES)])
def test_a_g2o_file_gives_its_edges_and_a_start_by_odometry(tmp_path, text):
    graph = read(tmp_path, text)
    assert (graph.i.tolist(), graph.j.tolist()) == ([0, 2, 0], [1, 1, 2])
    np.testing.assert_allclose(graph.root[0].T @ graph.root[0], [[4, 1, 0], [1, 9, 0], [0, 0, 16]])
    np.testing.assert_allclose(
        graph.start, [[0, 0, 0], [1, 0, np.pi / 2], [1, 2, np.pi]], atol=1e-12
    )
    np.testing.assert_allclose(graph.residuals(graph.p0)[:, 2], [0, 0, np.pi - 3], atol=1e-12)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("EDGE_SE3:QUAT 1 2", "Line 5 .* begins 'EDGE_SE3:QUAT'"),
        ("EDGE_SE2 10 30 1,5 2 3 1 0 0 1 0 1", "Line 5 .* decimal points"),
        ("EDGE_SE2 10 30 1 2 3 1 0 0 1 0", "Line 5 .* nine"),
        ("EDGE_SE2 10 30 1 2 3 1 0 1 1 0 0", "Line 5 .* positive semidefinite"),
        ("EDGE_SE2 40 50 1 2 3 1 0 0 1 0 1", "joins pose 40 to pose 10"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, "\n".join([*LINES, line]))


def test_scans_are_passed_over_and_an_edge_may_leave_the_heading_unmeasured(tmp_path):
    lines = [
        "PARAMS_SE2OFFSET 0 0 0 0",
        "ROBOTLASER1 0 -1.57 3.14",
        "EDGE_SE2 10 30 1 2 0 4 0 0 9 0 0",
    ]
    root = read(tmp_path, "\n".join([*LINES, *lines])).root[-1]
    np.testing.assert_allclose(root.T @ root, np.diag([4, 9, 0]), atol=1e-12)


def test_the_simulated_errors_are_those_that_the_weights_state():
    graph = city_drive(2000)
    np.testing.assert_allclose(graph.errors(graph.truth).std(axis=0), 1, atol=0.05)
    assert np.abs(graph.errors(graph.start)[graph.j == graph.i + 1]).max() < 1e-9
