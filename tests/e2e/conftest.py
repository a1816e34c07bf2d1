"""Fixtures that every end-to-end test can ask for."""

import resource
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import PORTS, TRIPLETS, execute  # noqa: E402

# Many guests crash on purpose.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

# A background job and nohup ignore these, and so would every faultline that a test sends one to.
for ignored in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(ignored) == signal.SIG_IGN:
        signal.signal(ignored, signal.SIG_DFL)


@pytest.fixture(params=PORTS)
def port(request):
    """Each Linux port in turn; `@on_ports(...)` chooses others."""
    return request.param


@pytest.fixture
def compile_snippet(tmp_path):
    """Builds source text into a program. The suffix of `name` gives the language."""

    def build(port, source, *flags, name="snippet.c", static=True):
        path = tmp_path / name
        path.write_text(source)
        program = path.with_suffix("")
        compiler = f"{TRIPLETS[port]}-{'g++' if path.suffix == '.cpp' else 'gcc'}"
        linking = ["-static"] if static else []
        result = execute(compiler, "-O2", "-g", *linking, "-o", program, path, *flags)
        assert result.status == 0, result.stderr
        return program

    return build
