/* Whether ordering threads takes away a process's parallelism.
 *
 * A thread that waits loses nothing while every processor has other work. So the loss is the lesser of the
 * time that threads waited, and the time that their processors stood idle. */
#include <sched.h>
#include <stdio.h>

#include "recorder/translate/space.h"

static const double period = 3;          /* seconds */
static const double largest_loss = 0.75; /* against the time that it ran */

/* In seconds, of the processors that the process may use. */
static double read_idle_time(int pid)
{
    cpu_set_t allowed;
    FILE *file = sched_getaffinity(pid, sizeof allowed, &allowed) ? NULL : fopen("/proc/stat", "re");
    if (!file)
        return 0;
    uint64_t sum = 0;
    for (char line[256]; fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0;) {
        char *next = line + 3;
        if (*next == ' ' || !CPU_ISSET(strtoul(next, &next, 10), &allowed))
            continue;
        /* After user, nice and system. */
        for (int i = 0; i < 3; i++)
            strtoull(next, &next, 10);
        sum += strtoull(next, NULL, 10);
    }
    fclose(file);
    return (double)sum / (double)sysconf(_SC_CLK_TCK);
}

bool waits_too_much(struct ordering_cost *cost, uint64_t waited)
{
    struct ordering_cost before = *cost;
    double now = read_seconds(), elapsed = now - before.time;
    if (elapsed < period)
        return false;
    *cost = (struct ordering_cost){
        before.pid, now, read_process_seconds(before.pid), read_idle_time(before.pid), read_clock(), waited};
    double waiting = elapsed * (double)(waited - before.waited) / (double)(cost->clock - before.clock);
    /* One that hardly runs, as when it is stopped, has not been slowed. */
    double running = MAX(cost->running - before.running, elapsed);
    return before.time && MIN(waiting, cost->idle - before.idle) > largest_loss * running;
}
