"""--check races: each mistake beside its correct twin, and programs that have none."""

import shutil

import pytest
from harness import TRIPLETS, cross_root, execute, faultline, functions, on_ports, rom

BUILDS = ["", "-dynamic", "-musl", "-stripped", "-musl-stripped"]


def program(port, name, build, folder):
    path = rom(port, name + build.removesuffix("-stripped"))
    if not build.endswith("-stripped"):
        return path
    copy = shutil.copy(path, folder)
    assert execute(f"{TRIPLETS[port]}-strip", copy).status == 0
    return copy


def check(port, path, *arguments):
    root = [] if port == "3ds" else ["--sysroot", cross_root(port)]
    return faultline("--check", "races", "--seed", "1", *root, path, *arguments, report=True)


def only_finding(result, kind):
    assert result.status == 123
    assert [finding["kind"] for finding in result.report["findings"]] == [kind], result.stderr
    return result.finding(kind)


@pytest.mark.parametrize("build", [*BUILDS, "-unoptimised"])
def test_correct_synchronisation_raises_no_alarm(port, build, tmp_path):
    result = check(port, program(port, "race_free", build, tmp_path)).assert_clean()
    assert result.stdout.endswith("done\n")


def test_a_race_has_its_variable_and_both_call_chains(port):
    result = check(port, rom(port, "races"), "counter")
    race = only_finding(result, "data-race")
    assert "`counter`" in race["message"]
    assert {"count", "second_thread"} <= set(functions(race["backtrace"]))
    earlier = race["origin"][0]
    assert {"count", "first_thread"} <= set(functions(earlier["backtrace"]))
    assert (race["thread"], earlier["thread"]) == (2, 3)
    assert "first_thread" in result.stderr
    check(port, rom(port, "races"), "counter", "fixed").assert_clean()


@pytest.mark.parametrize("build", ["", "-stripped"])
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("no-release", "is stored without a release"),
        ("no-acquire", "is loaded without an acquire"),
        ("no-barrier", "is stored without a release and loaded without an acquire"),
    ],
)
def test_the_missing_barrier_is_named(port, build, mistake, words, tmp_path):
    path = program(port, "races", build, tmp_path)
    message = only_finding(check(port, path, mistake), "data-race")["message"]
    assert message.endswith(words)
    assert build or ("`message`" in message and "`ready`" in message)


@pytest.mark.parametrize("build", ["", "-dynamic", "-musl"])
def test_locks_inside_malloc_and_printf_hide_no_race(port, build):
    path = rom(port, "races" + build)
    assert "`counter`" in only_finding(check(port, path, "printing"), "data-race")["message"]
    check(port, path, "printing", "fixed").assert_clean()


def test_freeing_a_block_counts_as_writing_it(port):
    race = only_finding(check(port, rom(port, "races-dynamic"), "free"), "data-race")
    assert "frees byte 24 of a heap block of 64 bytes" in race["message"]
    assert "main" in functions(race["origin"][1]["backtrace"])
    check(port, rom(port, "races-dynamic"), "free", "fixed").assert_clean()


@pytest.mark.parametrize("build", ["", "-stripped"])
@pytest.mark.parametrize("mistake", ["order", "no-gate"])
def test_conflicting_lock_orders_unless_one_only_tries_or_a_gate_is_held(
    port, build, mistake, tmp_path
):
    path = program(port, "races", build, tmp_path)
    cycle = only_finding(check(port, path, mistake), "lock-order")
    assert build or "takes `outer` while it holds `inner`" in cycle["message"]
    assert build or "first_thread" in functions(cycle["origin"][0]["backtrace"])
    check(port, path, mistake, "fixed").assert_clean()


@pytest.mark.parametrize("build", ["", "-dynamic"])
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("two-locks", "`counter`"),
        ("half-atomic", "`counter`"),
        ("free-atomic", "frees byte 0 of a heap block"),
        ("read-lock", "`counter`"),
        ("destroy", "`inner`"),
        ("initialise", "`inner`"),
        ("format", "`text`"),
        ("string", "writes `text` + 2, which thread 3 read"),
        ("buffer", "writes `text`, which thread 3 read"),
        ("close", "closes descriptor"),
        ("local", "a variable on the stack of thread 3"),
    ],
)
def test_races_with_atomics_locks_strings_and_system_calls(port, build, mistake, words):
    path = rom(port, "races" + build)
    findings = check(port, path, mistake).report["findings"]
    assert findings and all(words in finding["message"] for finding in findings)
    check(port, path, mistake, "fixed").assert_clean()


def test_a_lock_order_is_reported_when_the_wait_never_ends(compile_snippet):
    source = """
        #include <pthread.h>
        #include <unistd.h>
        pthread_mutex_t locks[2];
        void *take_both(void *first) {
            pthread_mutex_lock(&locks[first != 0]);
            usleep(1000);
            pthread_mutex_lock(&locks[first == 0]);
            return 0;
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, take_both, 0);
            pthread_create(&thread, 0, take_both, locks);
            return usleep(20000);
        }"""
    only_finding(check("arm64", compile_snippet("arm64", source)), "lock-order")


def test_short_lived_locks_leave_room_for_a_later_conflict(compile_snippet):
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        pthread_mutex_t first, second;
        void *nest(pthread_mutex_t *outer, pthread_mutex_t *inner) {
            pthread_mutex_lock(outer), pthread_mutex_lock(inner);
            pthread_mutex_unlock(inner), pthread_mutex_unlock(outer);
            return 0;
        }
        void *in_order(void *unused) { return nest(&first, &second); }
        int main(int argc, char **argv) {
            pthread_t thread;
            pthread_create(&thread, 0, in_order, 0);
            pthread_join(thread, 0);
            for (int i = 0; i < 70000; i++) {
                pthread_mutex_t *lock = calloc(1, sizeof *lock);
                nest(&first, lock);
                free(lock);
            }
            argc > 1 ? nest(&first, &second) : nest(&second, &first);
        }"""
    path = compile_snippet("arm64", source, "-O1", "-g")
    assert "`second`" in only_finding(check("arm64", path), "lock-order")["message"]
    assert check("arm64", path, "fixed").assert_clean().report["findings"] == []


def test_a_heap_that_grows_keeps_its_locks_and_its_history(port, compile_snippet):
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        struct { pthread_mutex_t lock; int count; } *shared;
        int total, locks;
        void *volatile block;
        void *add(void *unused) {
            if (locks) pthread_mutex_lock(&shared->lock);
            *(locks ? &total : &shared->count) += 1;
            if (locks) pthread_mutex_unlock(&shared->lock);
            return unused;
        }
        int main(int argc, char **argv) {
            pthread_t thread;
            locks = argc > 1;
            shared = calloc(1, sizeof *shared);
            pthread_create(&thread, 0, add, 0);
            usleep(20000);
            for (int i = 0; i < 20; i++) block = malloc(60000);
            add(0);
            return pthread_join(thread, 0);
        }"""
    path = compile_snippet(port, source, "-O1", "-g")
    assert "a heap block" in only_finding(check(port, path), "data-race")["message"]
    check(port, path, "fixed").assert_clean()


def test_a_load_that_the_compiler_made_early_is_no_race(compile_snippet):
    source = """
        #include <pthread.h>
        int value;
        void *choose(void *wanted) { return (void *)(long)(wanted ? value : 0); }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, choose, 0);
            value = 1;
            return pthread_join(thread, 0);
        }"""
    check("arm64", compile_snippet("arm64", source, "-O1", "-g")).assert_clean()


def test_a_destructor_races_only_once_it_changes_the_virtual_table(compile_snippet):
    source = """
        #include <pthread.h>
        #include <unistd.h>
        pthread_t user;
        bool derived_waits;
        struct Base {
            virtual void work() {}
            virtual ~Base() { if (!derived_waits) pthread_join(user, 0); }
        };
        struct Derived : Base {
            void work() override {}
            ~Derived() override { if (derived_waits) pthread_join(user, 0); }
        };
        void *use(void *object) { ((Base *)object)->work(); return 0; }
        int main(int argc, char **) {
            derived_waits = argc > 1;
            Base *object = new Derived;
            pthread_create(&user, 0, use, object);
            usleep(20000);
            delete object;
        }"""
    path = compile_snippet("arm64", source, "-O0", name="snippet.cpp")
    race = only_finding(check("arm64", path), "data-race")
    assert functions(race["backtrace"])[0].startswith("Base::~Base")
    check("arm64", path, "fixed").assert_clean()


@on_ports("armhf", "arm64")
@pytest.mark.parametrize("build", ["", "-stripped"])
def test_the_cxx_library_raises_no_alarm(port, build, tmp_path):
    result = check(port, program(port, "race_free_cxx", build, tmp_path)).assert_clean()
    assert result.stdout.endswith("done\n")


@pytest.mark.parametrize("name", ["sharing", "sharing-barrierless"])
def test_the_3ds(name):
    path = rom("3ds", name)
    check("3ds", path).assert_clean()
    assert "`counter`" in only_finding(check("3ds", path, "counter"), "data-race")["message"]
    race = only_finding(check("3ds", path, "no-release"), "data-race")
    assert race["message"].endswith("`ready` is stored without a release")
    assert "`light_locks`" in only_finding(check("3ds", path, "order"), "lock-order")["message"]


def test_a_replay_says_that_it_is_not_checked(tmp_path):
    recording = tmp_path / "run.rec"
    faultline("--record", recording, rom("arm64", "races"), "counter", "fixed").assert_clean()
    result = faultline("replay", "--check", "races", recording, report=True)
    assert "needs a live run" in result.finding("unimplemented")["message"]
    assert result.status == 123
