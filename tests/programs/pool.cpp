/* A thread pool in which one job frees a session, and another crashes much later. The argument is how many
 * milliseconds lie between. It prints what a debugger should find. */
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <mutex>
#include <sys/random.h>
#include <thread>
#include <unistd.h>
#include <vector>

struct session {
    long *counter;
    long id;
};

class pool
{
    std::mutex lock;
    std::condition_variable has_work;
    std::deque<std::function<void()>> jobs;
    std::vector<std::thread> workers;

  public:
    explicit pool(int size);
    void work();
    void submit(std::function<void()> job)
    {
        std::lock_guard<std::mutex> held(lock);
        jobs.push_back(std::move(job));
        has_work.notify_one();
    }
};

thread_local long jobs_done;
std::atomic<long> pending;
long total, greeting, *volatile delivered;

pool::pool(int size)
{
    while (size--)
        workers.emplace_back(&pool::work, this);
}

void pool::work()
{
    for (;; jobs_done++, pending--) {
        std::unique_lock<std::mutex> held(lock);
        has_work.wait(held, [this] { return !jobs.empty(); });
        auto job = std::move(jobs.front());
        jobs.pop_front();
        held.unlock();
        job();
    }
}

__attribute__((noipa)) void close_session(session *closed, long reason)
{
    printf("closed=%p, reason=%ld by %d after %ld\n", (void *)closed, reason, gettid(), jobs_done);
    fflush(stdout);
    closed->counter = nullptr; /* clear */
    asm volatile("" ::: "memory");
    delete closed;
}

__attribute__((noipa)) void churn(long seed)
{
    std::vector<long> numbers(200 + seed % 100, seed);
    for (long &number : numbers)
        number = number * 31 + seed; /* churn */
}

__attribute__((noipa)) void greet()
{
    jobs_done = -7;
    greeting = 1; /* greet */
}

__attribute__((noipa)) void deliver(long *parcel)
{
    delivered = parcel;
    *parcel += 1; /* crash */
}

int main(int argc, char **argv)
{
    std::thread(greet).join();
    pool &workers = *new pool(3);
    auto run = [&](std::function<void()> job) {
        pending++;
        workers.submit(std::move(job));
    };
    auto keep_busy = [&](int milliseconds) {
        auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
        do {
            for (long i = 0; i < 8; i++)
                run([=] { churn(i); });
            while (pending)
                usleep(100);
        } while (std::chrono::steady_clock::now() < end);
    };
    unsigned reason = 0;
    if (getrandom(&reason, 2, 0) != 2)
        return 1;
    session *kept = new session{&total, 1};
    keep_busy(1); /* busy */
    run([=] { close_session(kept, reason); });
    keep_busy(atoi(argv[argc - 1]));
    long *parcel = (long *)(reason % 64 * 8L + 8); /* made */
    run([=] { deliver(parcel); });
    pause();
}
