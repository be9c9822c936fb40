// Threads take turns here. What they see meanwhile depends on timing, so GDB does not stop in this file.
#pragma once

#include <condition_variable>
#include <mutex>
#include <semaphore.h>

static std::mutex lock;
static std::condition_variable turn_changed;
static int turn;
static sem_t ready, start, finished, never;

static __attribute__((noipa)) void wait_for_start()
{
    sem_post(&ready);
    sem_wait(&start);
}

static __attribute__((noipa)) void wait_for_turn(int mine)
{
    std::unique_lock<std::mutex> held(lock);
    turn_changed.wait(held, [=] { return turn == mine; });
}

static __attribute__((noipa)) void pass_turn()
{
    std::lock_guard<std::mutex> held(lock);
    turn++;
    turn_changed.notify_all();
}

static __attribute__((noipa)) void finish(bool stays)
{
    sem_post(&finished);
    if (stays)
        sem_wait(&never);
}
