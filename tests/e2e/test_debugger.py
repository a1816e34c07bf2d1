"""`faultline debug` and `faultline replay --debug`."""

import os
import pty
import re
import select
import shutil
import signal
import subprocess
import termios
import time

import pytest
from harness import FAULTLINE, PORTS, ROOT, TRIPLETS, execute, faultline, on_ports, rom

everywhere = on_ports(*PORTS, "3ds")


def debug(program, *commands, arguments=()):
    """What the console says to these commands."""
    return faultline("debug", program, *arguments, stdin="\n".join(commands)).stderr


def line_with(source, text):
    lines = (ROOT / "roms" / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@everywhere
def test_a_watchpoint_leads_back_to_the_store(port):
    said = debug(rom(port, "corrupted_pointer"), "run", "watch table.target", "rc", "p i", "bt")
    crash, after = said.split("Watchpoint 1: table.target\n")
    assert "error[unmapped-write]" in crash
    assert re.match(r"  before: 0x\w+ <result>\n  after:  0x00000008\n#0  reset_counts \(", after)
    assert "counts[i] = 8;\ni = 4\n" in after
    assert "#1  main ()" in after


@everywhere
def test_a_recording_needs_nothing_else(port, tmp_path):
    program = shutil.copy(rom(port, "corrupted_pointer"), tmp_path)
    assert faultline("--record", tmp_path / "crash.rec", program).status == 139
    os.remove(program)
    commands = "run\nlast-write table.target\nprint i\nset var i = 0\nwhy\n"
    said = faultline("replay", "--debug", tmp_path / "crash.rec", stdin=commands).stderr
    assert int(re.search(r"was ([\d,]+) instructions ago", said)[1].replace(",", "")) > 1_000_000
    assert "\ni = 4\nerror: only the present of a live run can be changed\n" in said
    assert said.count("error[unmapped-write]") == 2


def test_locals_are_found_above_code_without_unwind_tables():
    inside = ["break strlen", "continue", "frame 2", "print &sum"]
    said = debug(rom("armhf", "corrupted_pointer"), "start", "print &sum", *inside)
    in_main, from_below = re.findall(r"&sum = (0x\w+)", said)
    assert from_below == in_main


@everywhere
@pytest.mark.parametrize("move", ["continue", "finish"])
def test_a_move_from_the_past_can_stop_at_the_present(port, move):
    there = ["break square", "run", move, "when"]
    back_and_there = ["reverse-continue", move, "when"]
    said = debug(rom(port, "corrupted_pointer"), *there, *back_and_there, *back_and_there)
    first, *again = re.findall(r"(\S+) instructions have run", said)
    assert again == [first, first]


def test_a_damaged_recording_says_so(tmp_path):
    path = tmp_path / "crash.rec"
    faultline("--record", path, rom("armel", "corrupted_pointer"))
    data = bytearray(path.read_bytes())
    data[-20] ^= 0xFF
    path.write_bytes(data)
    result = faultline("replay", "--debug", path, stdin="run\n")
    assert result.status in (125, 126)
    assert "damaged" in result.stderr


VALUES = {
    "shape->name": '"square"',
    "*shape->next->corners": "{x = 1, y = 2}",
    "triangle.colour": "BLUE",
    "triangle.layer": "-3",
    "shape->scale": "0.1",
    "middle": "{x = 12, y = 16}",
    "lengths": "{0, 2, 4, 6, 8, 10}",
    "calls": "41",
    "per_thread": "16",
    "grid": "{{1, 2, 3}, {4, 5, 6}}",
    "zeros": "{0 <repeats 100 times>}",
    "large": "18446744073709551615",
    "ready": "true",
    "ratio / 2": "0.125",
    "*greeting@6": r'"hi\n\033[3"',
    "((short *)grid)[1]@3": "{2, 3, 4}",
    "sizeof(Point) + sizeof grid": "20",
    "((struct Shape *)&square)->next == &triangle": "1",
    "&grid[1][2] - &grid[0][0]": "5",
}


@pytest.mark.parametrize(
    ("port", "name"),
    [(port, name) for port in (*PORTS, "3ds") for name in ("variables", "variables-plain")]
    + [("armhf", "variables-clang"), ("arm64", "variables-clang"), ("armel", "variables-dwarf3")],
)
def test_variables_are_read_through_dwarf(port, name):
    prints = [f"print {expression}" for expression in VALUES]
    said = debug(rom(port, name), "run", "up", *prints, "frame 3", "info locals")
    for expression, value in VALUES.items():
        # Optimised code from GCC 14 or Clang 19 may not describe a variable-length array.
        is_lost = "plain" not in name and re.search(r"\nlengths = (0x|<optimised out>)", said)
        assert f"\n{expression} = {value}\n" in said or (expression == "lengths" and is_lost)
    assert re.search(r"#0  store \(.*amount=12.*inlined", said)
    assert said.endswith("\nkept = 6\n")


def test_an_argument_that_is_gone_comes_from_its_call():
    said = debug(rom("arm64", "variables"), "run", "frame 2", "print forgotten")
    assert said.endswith("forgotten = 6\n")


def test_expressions_follow_c():
    values = {
        "1 + 2 * 3 - (4 - 1)": "4",
        "-7 / 2": "-3",
        "-7 % 2": "-1",
        "-1 < 1u": "0",
        "1 << 4 | 1 == 1": "17",
        "-8 >> 1": "-4",
        "0xffffffff + 1": "0",
        "(char)0x141": "65 'A'",
        "'\\n' + 010 + 0b11": "21",
        "~0u": "4294967295",
        "!3 || 2 && 1": "1",
        "nowhere && *nowhere": "0",
        "seed > 5 ? 1.5 : 1 / 0": "1.5",
        "(unsigned long long)-1": "18446744073709551615",
        "0.1f == 0.1 && 0.1 == 0.1f": "1",
        "(unsigned long long)1e19": "10000000000000000000",
        "$pc == _start": "1",
    }
    said = debug(rom("armel", "variables"), *(f"p {text}" for text in values), "p/x -2", "p/t 5")
    expected = [f"{text} = {value}" for text, value in values.items()]
    assert said.splitlines() == [*expected, "-2 = 0xfffffffe", "5 = 101"]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("contineu", "did you mean 'continue'"),
        ("rev", "that could be: reverse-continue"),
        ("print", "expected a value"),
        ("print 1 +", "expected a value at the end"),
        ("print 1 / 0", "division by zero"),
        ("print *nowhere", "cannot read memory at 0x00000000"),
        ("print square.size", "struct Shape has no member 'size'"),
        ("print r0", "the register is $r0"),
        ("print twice(2)", "cannot call a function"),
        ("print " + "(" * 5000, "nested more than"),
        ("print square + 1", "is no number"),
        ("break nothing", "no function nothing"),
        ("break variables.c:9999", "no code at"),
        ("break twice if numbre", "there is no 'numbre'"),
        ("watch square.layer", "bit-field"),
        ("delete 7", "no breakpoint or watchpoint 7"),
        ("x/4q $sp", "'q' is no format"),
        ("x/99999999999x $sp", "shows from 1 to"),
        ("frame 9", "outermost"),
        ("thread 9", "no thread 9"),
        ("run a b", "command line"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_one_line(command, error):
    first, second = debug(rom("armel", "variables"), command, "print 1").splitlines()
    assert first.startswith("error: ")
    assert error in first
    assert second == "1 = 1"


@everywhere
def test_a_condition_holds_in_both_directions(port):
    commands = ["break twice if number == 3 || number == 5", "run", "c", "rc", "finish"]
    said = debug(rom(port, "variables"), *commands, "info breakpoints")
    assert re.findall(r"#0  twice \(number=(\d)\)", said) == ["3", "5", "3"]
    assert "It returned 6." in said
    assert "hits: 3" in said


@everywhere
def test_steps_go_both_ways(port):
    commands = ["start", "next", "next", "step", "finish", "reverse-step", "reverse-finish"]
    said = debug(rom(port, "corrupted_pointer"), *commands, "when", "si 5", "rsi 5", "when")
    visited = re.findall(r"^#0  (\w+)", said, re.MULTILINE)
    assert visited[:3] == ["main", "reset_counts", "main"]
    first, second = re.findall(r"(\d+) instructions have run", said)
    assert first == second


def test_a_line_breakpoint_and_a_change():
    line = line_with("crashes/corrupted_pointer.c", "*table.target = sum")
    commands = f"break {line}\nrun\nlist\nset var table.target = &result\nc\n"
    result = faultline("debug", rom("armhf", "corrupted_pointer"), stdin=commands)
    assert f"=>{line:4} |     *table.target = sum;" in result.stderr
    assert "exited with status 0" in result.stderr
    assert (result.status, result.stdout) == (0, "resetting\n")


def test_a_library_is_waited_for(port):
    commands = ["break plugin_store", "run", "bt 2"]
    said = debug(rom(port, "plugin_host"), *commands, arguments=[rom(port, "plugin.so")])
    assert "waits for a library" in said
    assert re.search(r"#0  plugin_store \(where=0x\w+\) at plugin.c:\d+\n#1  main \(argc=2", said)


def test_a_thread_that_left_its_stack():
    commands = ["run", "info threads", "stack", "map $sp", "thread 1", "bt"]
    said = debug(rom("3ds", "thread_overflow"), *commands).split("The program crashed")[1]
    assert re.search(r'\* 2 +"audio_thread" +mix_samples', said)
    assert re.search(r"the stack of thread 2, .* of 4,096 bytes", said)
    assert re.search(r"#\d+ +play_sound", said)


@on_ports("armel", "3ds")
def test_tls_shows_a_misplaced_variable(port):
    commands = ["break step", "run", "tls"]
    assert "attempts = 0  (starts as 2)" in debug(rom(port, "tls_block"), *commands)
    assert "attempts = 2  (starts as 2)" in debug(rom(port, "tls_block-fixed"), *commands)


def test_a_literal_pool_is_data():
    assert ".word" in debug(rom("3ds", "tls_block"), "disassemble step")


def test_the_guest_reads_a_file_and_never_the_commands(compile_snippet, tmp_path):
    source = "#include <unistd.h>\nchar c[4]; int main(void) { return read(0, c, 4) + c[0]; }"
    program = compile_snippet("armel", source, "-g")
    (tmp_path / "input").write_text("A")
    assert "exited with status 0" in debug(program, "run", "# more")
    said = debug(program, f"run < {tmp_path}/input", "last-write c")
    assert "exited with status 66" in said
    assert 'by the system, on the program\'s behalf\n  before: ""\n  after:  "A"' in said


def test_children_run_undisturbed(tmp_path):
    program = rom("armel", "processes")
    commands = "break fork\nrun\ndelete\ncontinue\nprint 5\n"
    result = faultline("debug", program, stdin=commands, cwd=tmp_path)
    assert (result.status, result.stdout) == (0, faultline(program, cwd=tmp_path).stdout)
    assert result.stderr.count("5 = 5") == 1


def test_a_script_may_come_from_any_editor():
    program = rom("armel", "variables")
    script = "\ufeff  BREAK twice \r\n\r\n# a comment\r\nRun\r\nprint\tnumber\r\n"
    clean = debug(program, "break twice", "run", "print number")
    assert faultline("debug", program, stdin=script).stderr == clean


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (b"break twice\rrun\r", "CR line ends"),
        (b"# a comment\rrun\r", "CR line ends"),
        ("run\r\n".encode("utf-16"), "UTF-16"),
        ("run\n".encode("utf-16-be"), "UTF-16"),
    ],
)
def test_a_script_that_cannot_be_read_fails_and_says_why(script, reason):
    result = faultline("debug", rom("armel", "variables"), stdin=script)
    assert result.status == 125 and reason in result.stderr


def test_every_command_has_help():
    program = rom("armel", "variables")
    names = re.findall(r"^  ([a-z-]+(?: [a-z]+)?)", debug(program, "help"), re.MULTILINE)
    assert len(names) > 40
    assert "error" not in debug(program, *(f"help {name}" for name in names))
    manual = (ROOT / "docs/debugging.md").read_text()
    assert [name for name in names if f"`{name}" not in manual] == []


class Terminal:
    def __init__(self, program):
        self.screen, line = pty.openpty()
        self.process = subprocess.Popen(
            [FAULTLINE, "debug", program],
            stdin=line,
            stdout=line,
            stderr=line,
            env={"TERM": "xterm", "NO_COLOR": "1"},
            start_new_session=True,
        )
        os.close(line)

    def type(self, keys, then):
        # The prompt shows just before the editor takes the terminal, which until then eats Ctrl-D.
        deadline = time.monotonic() + 60
        while keys and termios.tcgetattr(self.screen)[3] & termios.ICANON:
            assert time.monotonic() < deadline
            time.sleep(0.005)
        os.write(self.screen, keys.encode())
        seen = ""
        while not re.search(then, seen, re.DOTALL):
            assert select.select([self.screen], [], [], 60)[0], seen
            seen += os.read(self.screen, 4096).decode()


@pytest.mark.parametrize("waiting", ["for (;;) {}", "char c; read(0, &c, 1);"])
def test_a_terminal_completes_recalls_and_interrupts(compile_snippet, waiting):
    source = f'#include <unistd.h>\nint answer = 42; int main() {{ write(1, "go", 2); {waiting} }}'
    terminal = Terminal(compile_snippet("armhf", source, "-g", "-w"))
    prompt = r".*\(faultline\) "
    try:
        terminal.type("", then=prompt)
        terminal.type("pri\tansw\t\n", then="answer = 42" + prompt)
        terminal.type("\x1b[A+ 1\n", then="= 43" + prompt)
        terminal.type("run\n", then="go")
        terminal.process.send_signal(signal.SIGINT)
        terminal.type("", then="Interrupted" + prompt)
        terminal.type("bt\n", then="main" + prompt)
        # libedit prompts before it leaves line mode, and the switch turns a waiting Ctrl-D to NUL.
        for _ in range(6000):
            if termios.tcgetattr(terminal.screen)[3] & termios.ICANON:
                time.sleep(0.01)
        terminal.type("\x04", then="")
        assert terminal.process.wait(60) == 0
    finally:
        terminal.process.kill()
        os.close(terminal.screen)


@on_ports("armhf", "arm64")
def test_cpp_names_and_a_signal_frame(port, compile_snippet):
    source = """
        #include <csignal>
        namespace config { extern int level; enum class Mode { Fast, Slow } mode = Mode::Slow; }
        int config::level = 9;
        struct Base { int id = 4; };
        struct Thing : Base { int poke(int &amount) { return raise(SIGUSR1) + amount + id; } };
        extern "C" void handler(int) {}
        int main() { int five = 5; signal(SIGUSR1, handler); return Thing().poke(five); }
    """
    program = compile_snippet(port, source, "-g", "-O0", name="snippet.cpp")
    commands = ["break Thing::poke", "break handler", "run", "p id + amount + config::level"]
    said = debug(program, *commands, "p config::mode == config::Mode::Slow", "c", "bt")
    assert "config::level = 18\nconfig::mode == config::Mode::Slow = 1\n" in said
    assert re.search(r"#1  <signal handler called>\n(.*\n)+.*Thing::poke.*amount=@0x\w+: 5", said)


def test_a_smashed_return_address_hides_no_caller():
    said = debug(rom("armhf", "smashed_return"), "run", "reverse-stepi", "bt 3")
    assert re.findall(r"^#\d  (\w+)", said, re.MULTILINE)[-3:] == [
        "read_name",
        "load_profile",
        "main",
    ]


@everywhere
def test_a_function_that_exists_only_inlined(port):
    said = debug(rom(port, "variables"), "break store", "run")
    assert re.search(r"Breakpoint 1\n#0  store \(.*inlined", said)


def test_sources_that_have_moved(compile_snippet, tmp_path):
    source = "int main(void)\n{\n    return 7;\n}\n"
    program = compile_snippet("armel", source, "-g", f"-fdebug-prefix-map={tmp_path}=/elsewhere")
    said = debug(program, "list main", f"directory {tmp_path}", "list main")
    assert re.match(
        r"error: cannot read line 1 of /elsewhere/.*\n.*\n.*\n +3 \|     return 7;", said
    )


def test_a_report_says_when_the_run_was_left_early():
    program = rom("armel", "variables")
    assert faultline("debug", program, stdin="start\n", report=True).report["left_in_debugger"]
    assert "left_in_debugger" not in faultline("debug", program, stdin="run\n", report=True).report


WALK = """#include <stdlib.h>
volatile int total;
static inline __attribute__((always_inline)) void count(int v) {
    total += v;
    total *= 3;
}
__attribute__((noinline)) double half(int whole)
{
    if (whole > 99)
        abort();
    return whole / 2.0;
}
int main(int argc, char **argv)
{
    int kept = 41 + argc;
    for (int i = 0; i < 3; i++)
        total += i;
    count(argc);
    total += half(argc + 2);
    total += half(total + 100);
    return kept;
}
"""


def lines_shown(said):
    return [int(number) for number in re.findall(r"^ +(\d+) \| ", said, re.MULTILINE)]


@pytest.mark.parametrize("mode", ["-marm", "-mthumb"])
def test_clang_code_has_its_arguments_and_locals(mode, tmp_path):
    (tmp_path / "walk.c").write_text(WALK)
    words = ["clang", f"--target={TRIPLETS['armhf']}", mode, "-g", "walk.c", "-o", "walk"]
    assert execute(*words, cwd=tmp_path).status == 0
    points = ["break other.c:half", "break walk.c:half", "tbreak 8"]
    said = debug(tmp_path / "walk", *points, "run", "delete", "continue", "bt full")
    assert "waits for a library that has other.c:half" in said
    assert len(re.findall(r"reakpoint \d at .* \(walk.c:9\)", said)) == 2
    assert "#0  half (whole=3) at walk.c:9\n" in said
    assert re.search(r"main \(argc=1, .*\n +kept = 42\n", said)


def test_next_passes_over_inlined_code(compile_snippet, port):
    program = compile_snippet(port, WALK)
    said = debug(program, "break 18", "run", "next", "reverse-next", "delete", "next", "next")
    assert lines_shown(said) == [18, 19, 18, 19, 20]
    assert lines_shown(debug(program, "break 18", "run", "step", "next", "next")) == [18, 4, 5, 19]


def test_until_advance_and_display(compile_snippet, port):
    program = compile_snippet(port, WALK, "-O0")
    moves = ["until", "until", "advance half", "undisplay 1", "advance 10", "until 10"]
    said = debug(program, "tbreak 17", "run", "display/x total", *moves)
    assert lines_shown(said)[:5] == [17, 16, 18, 9, 19]
    assert re.findall(r"1: total = (\w+)", said) == ["0x0", "0x0", "0x3", "0xc"]
    assert "error[abort]" in said
    said = debug(program, "break half", "run", "info frame", "bt -1", "finish", "list 2,4", "b +1")
    assert re.search(r"  called at \w+ in main \(snippet.c:19\)\n#\d+ .* _start ", said)
    assert "It returned 1.5." in said
    assert lines_shown(said)[-3:] == [2, 3, 4]
    assert "(snippet.c:20)" in said


def test_cpp_places_and_containers(compile_snippet):
    source = """#include <string>
    #include <vector>
    namespace geo {
    struct Box { int w; int area() { return w * w; } };
    template <class T> T twice(T v) { return v + v; }
    }
    int main() {
        std::vector<std::string> words{"one", ""}, none;
        geo::Box box{geo::twice(1) + (int)geo::twice(1.5)};
        throw box.area();
    }"""
    program = compile_snippet("armhf", source, "-O0", name="snippet.cpp")
    points = ["break ox::area", "break twice", "delete", "break Box::area", "catch throw"]
    looks = ["up", "p words", "p none", "p words[0][1]", "ptype geo::Box"]
    said = debug(program, *points, "run", *looks, "continue")
    assert "error: the program has no function ox::area" in said
    assert re.search(r"geo::twice<.* and 1 more\n", said)
    assert """words = {"one", ""}\nnone = {}\nwords[0][1] = 110 'n'\n""" in said
    assert "+0  w: int" in said
    assert "in __cxa_throw from" in said


LONG_RUN = r"""
    volatile struct { int busy, same, never; } page;
    __attribute__((noipa)) void spin(int turns) { while (turns--) page.busy++; }
    __attribute__((noipa)) void store(int round) { page.same = 0; }
    __attribute__((noipa)) int nest(int depth, int round) {
        spin(1000000);
        return depth ? nest(depth - 1, round) + 1 : round == 5 ? *(volatile int *)0 : 0;
    }
    int main(void) {
        for (int round = 0;; round++) {
            if (round < 3)
                store(round);
            nest(3, round);
        }
    }"""


@pytest.mark.parametrize("recorded", [False, True])
def test_searches_of_a_long_past(port, recorded, compile_snippet, tmp_path):
    """It spans many checkpoints, the stores change no value, and every round calls alike."""
    words = ["debug", compile_snippet(port, LONG_RUN, "-O0")]
    if recorded:
        faultline("--record", tmp_path / "run.rec", words[1])
        words = ["replay", "--debug", tmp_path / "run.rec"]
    commands = ["run", "when", "last-write page.never", "when"]
    commands += ["reverse-finish", "print page.busy"] * 4 + ["reverse-next"] * 8
    commands += ["print page.busy", "last-write page.same", "print round", "continue", "when"]
    said = faultline(*words, stdin="\n".join(commands)).stderr
    assert len(set(re.findall(r"(\S+) instructions have run", said))) == 1
    millions = [int(busy) / 1e6 for busy in re.findall(r"page.busy = (\d+)", said)]
    assert millions == [23, 22, 21, 20, 12]
    assert "\nround = 2\n" in said


@on_ports(*PORTS)
def test_a_watchpoint_sees_the_last_word_of_a_wide_store(port, compile_snippet):
    store = (
        "mov x2, #7; mov x3, #7; stp x2, x3, [%0, #16]"
        if port == "arm64"
        else "mov r2, #7; mov r3, #7; mov r4, #7; mov r5, #7; stm %0, {r2-r5}"
    )
    clobbers = '"x2", "x3"' if port == "arm64" else '"r2", "r3", "r4", "r5"'
    source = f"""
        long words[5];
        int main(void) {{ __asm__ volatile("{store}" : : "r"(words) : {clobbers}, "memory"); }}"""
    program = compile_snippet(port, source)
    assert "after:  7" in debug(program, "start", "watch words[3]", "continue")
    assert "after:" not in debug(program, "start", "watch words[4]", "continue")


@on_ports("arm64")
def test_a_live_run_that_reads_without_end_keeps_its_recent_past(port, compile_snippet):
    source = r"""
        #include <fcntl.h>
        #include <unistd.h>
        char block[1 << 20];
        volatile int blocks;
        int main(void) {
            for (int fd = open("noise", O_RDONLY); blocks < 400; blocks++)
                pread(fd, block, sizeof block, 0);
            return *(volatile int *)0;
        }"""
    program = compile_snippet(port, source)
    (program.parent / "noise").write_bytes(os.urandom(1 << 20))
    commands = "run\nlw environ 8\nreverse-continue\nprint blocks\ncontinue\nprint blocks\n"
    said = faultline("debug", program, stdin=commands, cwd=program.parent).stderr
    earliest, last = map(int, re.findall(r"blocks = (\d+)", said))
    assert 100 < earliest < 200 and last == 400
    assert "in the last" in said and "History starts here" in said
