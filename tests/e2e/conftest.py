"""Fixtures that every end-to-end test can ask for."""

import os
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


@pytest.fixture(scope="session", autouse=True)
def own_code_cache(tmp_path_factory):
    """Keeps translated code out of the developer's cache, but not the scripts' downloads."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("FAULTLINE_CACHE", f"{caches}/faultline")
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("caches"))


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
