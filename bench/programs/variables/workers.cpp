// Threads that work in parallel on their own data, and in a fixed order on what they share. So each sees the
// same values in every run. One exits before the crash, and one has run for so long that its ring has
// wrapped.
#include <atomic>
#include <cmath>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "stage.h"
#include "turns.h"

constexpr int WORKERS = 3, ROUNDS = 2;

struct Job {
    int id;
    double weight;
    std::vector<float> samples;
};

static double grand_total = 0.5;
static std::map<int, std::string> results;
static std::atomic<long> progress;
static thread_local int jobs_done;

static __attribute__((noinline)) double deviation(const Job &job)
{
    double sum = 0, squares = 0;
    for (float sample : job.samples) {
        sum += sample;
        squares += sample * sample;
    }
    double mean = sum / job.samples.size();
    return std::sqrt(squares / job.samples.size() - mean * mean) * job.weight;
}

static __attribute__((noinline)) void publish(int id, double spread)
{
    double before = grand_total;
    grand_total = before * 1.5 + spread;
    results[id] += std::to_string(int(grand_total)) + ",";
    progress += id + 1;
}

static __attribute__((noinline)) void work(Job &job)
{
    for (int round = 0; round < ROUNDS; round++) {
        job.samples.push_back(job.id * 2.5f + round);
        double spread = deviation(job);
        job.weight += spread / 4;
        wait_for_turn(round * WORKERS + job.id);
        publish(job.id, spread);
        pass_turn();
        jobs_done++;
    }
}

static void worker(int id, long rounds)
{
    Job job = {id, 1.0 + id, {1.5f, -2.25f, 8.0f}};
    idle(id == 1 ? rounds : 0);
    wait_for_start();
    work(job);
    job.samples.assign(2, 0);
    finish(id != 0);
}

int main(int, char **argv)
{
    std::vector<std::thread> threads;
    threads.reserve(WORKERS);
    results[0] = results[1] = results[2] = "from the main thread:";
    for (int id = 0; id < WORKERS; id++) {
        threads.emplace_back(worker, id, atol(argv[1]));
        sem_wait(&ready);
    }
    observe_from_here();
    for (int id = 0; id < WORKERS; id++)
        sem_post(&start);
    for (int id = 0; id < WORKERS; id++)
        sem_wait(&finished);
    threads[0].join();
    results.clear();
    grand_total = 0;
    crash(atol(argv[2]));
}
