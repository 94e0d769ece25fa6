import os
import signal
import sysconfig

# nbgrader runs other programs by name, and the environment may not have been activated.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
# A shell's background jobs ignore Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session):
    """Before pytest-xdist starts its workers, compile once what each would compile for itself."""
    if session.config.getoption("numprocesses", None) and not hasattr(
        session.config, "workerinput"
    ):
        from lsqlearn.course.warmup import warm_up

        # The workers fill the cores already.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        warm_up()
