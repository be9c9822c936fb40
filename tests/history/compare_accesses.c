/* compare_accesses DUMP: finds each page's accesses on plain numbers and with a machine. It prints how many
 * pages there are, for how many the numbers were enough, and for how many the two differ. */
#include <stdio.h>

#include "base/util.h"
#include "history/page_accesses.h"

/* The same accesses in the same order give the same hash. */
struct tally {
    uint64_t count, hash;
    uint64_t first_counted;
};

static void count_access(void *context, const struct access_report *access)
{
    struct tally *tally = context;
    if (access->resolved && !access->size)
        return;
    if (tally->count++ >= tally->first_counted)
        tally->hash = (tally->hash * 1000003 + access->address) * 1000003 + access->size * 2 + access->writes;
}

int main(int argc, char **argv)
{
    struct error error = {0};
    struct history *history = argc == 2 ? history_open(argv[1], &(struct history_options){0}, &error) : NULL;
    if (!history) {
        fprintf(stderr, "cannot open the dump: %s\n", error.message);
        return 1;
    }
    size_t pages = 0, plain = 0, different = 0;
    for (uint32_t thread = 0; thread < history->timeline.threads.count; thread++) {
        array_for_each (page, &history->timeline.threads.items[thread].pages) {
            struct tally deduced = {0}, reported = {0};
            page_deduce_accesses(history, thread, page, (struct access_listener){count_access, &deduced});
            page_report_accesses(history, thread, page, (struct access_listener){count_access, &reported});
            pages++;
            plain += reported.count == deduced.count;
            /* It began again with a machine. */
            if (reported.count > deduced.count) {
                reported = (struct tally){.first_counted = reported.count - deduced.count};
                page_report_accesses(history, thread, page,
                                     (struct access_listener){count_access, &reported});
            }
            different += reported.hash != deduced.hash;
        }
    }
    printf("%zu %zu %zu\n", pages, plain, different);
    bool has_failed = history->work.has_failed;
    history_close(history);
    return has_failed;
}
