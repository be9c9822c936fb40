/* Threads that ran in parallel may have seen volatile memory change in another order than the replay runs
 * them in. So each is shown again what it has loaded, if another has loaded something else since. */
#include "replay/replayer/mappings.h"
#include "replay/replayer/memory.h"
#include "replay/replayer/run.h"

static void write_for(const struct thread *thread, uint64_t address, const void *bytes, size_t size)
{
    memory_write(address, bytes, size);
    array_for_each (other, &run.threads)
        (*other)->may_lack_lines |= *other != thread;
}

static void keep_line(struct thread *thread, uint64_t address)
{
    struct loaded_line *line = thread->lines, *oldest = line;
    for (; line < thread->lines + KEPT_LINES && line->address != address; line++)
        oldest = line->count < oldest->count ? line : oldest;
    line = line < thread->lines + KEPT_LINES ? line : oldest;
    line->address = address;
    line->count = thread->count;
    memory_read(address, line->bytes, sizeof line->bytes);
}

void apply_load(struct thread *thread, const struct event_load *load)
{
    write_for(thread, load->address, TAIL_OF(load), TAIL_SIZE(load));
    for (uint64_t done = 0; done < load->address % CACHE_LINE + TAIL_SIZE(load); done += CACHE_LINE)
        keep_line(thread, load->address - load->address % CACHE_LINE + done);
}

/* What the program can write holds only for the instruction that loaded it. */
static bool still_holds(const struct thread *thread, const struct loaded_line *line)
{
    const struct mapping *mapping = array_find_range(&mappings, line->address);
    return mapping && (line->count == thread->count ||
                       (mapping->flags & (REGION_VOLATILE | REGION_WRITE)) == REGION_VOLATILE);
}

void restore_loads(struct thread *thread)
{
    for (const struct loaded_line *line = thread->lines; line < thread->lines + KEPT_LINES; line++) {
        uint8_t now[CACHE_LINE];
        if (!line->address || !still_holds(thread, line))
            continue;
        memory_read(line->address, now, sizeof now);
        if (memcmp(now, line->bytes, sizeof now) != 0)
            write_for(thread, line->address, line->bytes, sizeof now);
    }
    thread->may_lack_lines = false;
}
