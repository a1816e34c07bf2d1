// rom: armhf arm64 -pthread -std=c++20
/* Threads that share data correctly through the C++ library. --check races must find nothing. */
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <future>
#include <iostream>
#include <latch>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace
{

constexpr int threads = 3, rounds = 10;

template <typename Body> void run_threads(Body body)
{
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (int id = 0; id < threads; id++) {
        running.emplace_back([=] {
            for (int i = 0; i < rounds; i++, std::this_thread::yield())
                body(id);
        });
    }
}

void pass_messages()
{
    std::mutex lock;
    std::condition_variable changed;
    std::deque<std::unique_ptr<std::string>> queue;
    run_threads([&](int id) {
        std::unique_lock held(lock);
        if (id == 0) {
            for (int i = 1; i < threads; i++)
                queue.push_back(std::make_unique<std::string>(40, 'x'));
            changed.notify_all();
            return;
        }
        changed.wait(held, [&] { return !queue.empty(); });
        const auto message = std::move(queue.front());
        queue.pop_front();
        held.unlock();
        message->append("more");
    });
}

/* A condition variable's counts rise from 0 as a lock does, here below a name with `lock` in it. */
[[gnu::noinline]] void lock_and_wait(std::mutex &lock, std::condition_variable &changed,
                                     const bool &ready, bool has_deadline)
{
    std::unique_lock held(lock);
    if (has_deadline)
        changed.wait_for(held, std::chrono::hours(1), [&] { return ready; });
    else
        changed.wait(held, [&] { return ready; });
}

void wait_once(bool has_deadline)
{
    std::mutex lock;
    std::condition_variable changed;
    bool ready = false;
    const std::jthread waker([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        const std::scoped_lock held(lock);
        ready = true;
        changed.notify_one();
    });
    lock_and_wait(lock, changed, ready, has_deadline);
}

/* std::scoped_lock takes its locks in any order, but only tries all after the first. */
void take_two_locks()
{
    std::mutex a, b;
    std::shared_mutex shared;
    int count = 0, other = 0;
    run_threads([&](int id) {
        {
            const std::scoped_lock held(id ? a : b, id ? b : a);
            count++;
        }
        if (id == 0) {
            const std::unique_lock held(shared);
            other++;
        } else if (const std::shared_lock held(shared); other < 0) {
            std::abort();
        }
    });
}

void share_ownership()
{
    auto parts = std::make_shared<std::vector<int>>(threads);
    std::latch done(threads);
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (int id = 0; id < threads; id++) {
        running.emplace_back([parts, id, &done] {
            static const std::string made_once(100, 'y');
            (*parts)[id] = static_cast<int>(made_once.size());
            done.count_down();
        });
    }
    parts.reset();
    done.wait();
}

void use_futures()
{
    run_threads([](int id) {
        auto result = std::async(std::launch::async, [id] {
            return id ? std::to_string(id) : throw std::runtime_error("none");
        });
        try {
            result.get();
        } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch)
        }
    });
}

void share_a_stream()
{
    run_threads([](int id) { std::cout << id << ' ' << id / 2.0 << '\n'; });
}

} // namespace

int main()
{
    wait_once(true);
    wait_once(false);
    pass_messages();
    take_two_locks();
    share_ownership();
    use_futures();
    share_a_stream();
    return std::puts("done") < 0;
}
