"""The window that shows a 3DS program, played on a private X server."""

import os
import subprocess

import pytest
from harness import FAULTLINE, execute, faultline, rom


@pytest.fixture
def display():
    """The environment of a private X server."""
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "800x960x24", "-nolisten", "tcp"]
    command.append("-noreset")  # or it turns clients away for a moment after its last has left
    with subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL) as server:
        os.close(writer)
        with os.fdopen(reader) as announcement:
            number = announcement.readline().strip()
        yield {
            "DISPLAY": f":{number}",
            "SDL_VIDEODRIVER": "x11",
            "SDL_RENDER_DRIVER": "software",
            # To use OpenGL, SDL would replace its first window, and keys sent to that are lost.
            "SDL_FRAMEBUFFER_ACCELERATION": "0",
        }
        server.terminate()


def test_the_window_takes_keys_and_the_mouse(display):
    command = [FAULTLINE, "--window", "--timeout", "50", rom("3ds", "input"), "controls"]
    with subprocess.Popen(
        command, env=os.environ | display, stdout=subprocess.PIPE, text=True
    ) as run:
        assert run.stdout.readline() == "ready\n"
        # The click comes first, because one that comes with the focus is the easiest to lose.
        execute("xdotool", "mousemove", 280, 680, "click", 1, env=display)
        assert "touch 100,100" in run.stdout.readline()
        execute("xdotool", "key", "x", env=display)
        assert "keys 1 " in run.stdout.readline()
        assert "keys 0 " in run.stdout.readline()
        execute("xdotool", "key", "Return", env=display)
        assert run.wait() == 0


def test_what_is_played_in_the_window_repeats_as_a_script(display, tmp_path):
    game, script = rom("3ds", "game"), tmp_path / "played.txt"
    command = [FAULTLINE, "--window", "--timeout", "50", "--save-script", script, game]

    def send(*keys, title):
        execute("xdotool", *keys, env=display)
        search = "xdotool", "search", "--sync", "--onlyvisible", "--name", title
        assert execute(*search, env=display).status == 0

    with subprocess.Popen(command, env=os.environ | display, cwd=tmp_path) as run:
        try:
            send("mousemove", 280, 680, title="game")
            send("key", "p", title="paused")
            send("key", "F12", title="saved")
            (first,) = tmp_path.glob("game-*.png")
            frame = int(first.stem.partition("-")[2])
            steps = ["keydown", "Left", "key", *"nnnnn", "keyup", "Left", "key", "F12"]
            send(*steps, title=f"saved game-{frame + 5}.png")
            # An old 3DS has no ZL and no C-stick, so the script must leave them out.
            execute("xdotool", "key", "1", "t", "n", "p", "Return", env=display)
            assert run.wait(50) == 0
        finally:
            run.kill()
    assert f"at {frame + 5}\nexpect-screen" in script.read_text()
    faultline("--script", script, game, cwd=tmp_path).assert_clean()
    script.write_text(script.read_text().replace("hold LEFT", "hold RIGHT"))
    assert faultline("--script", script, game, cwd=tmp_path).status == 123


def test_a_window_without_a_display_is_one_line():
    result = faultline(
        "--window", rom("3ds", "hello"), env={"DISPLAY": "", "SDL_VIDEODRIVER": "x11"}
    )
    assert (result.status, result.stderr.count("\n")) == (125, 1)
