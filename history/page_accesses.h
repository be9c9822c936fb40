/* The addresses that a page's steps access, where every load is logged. Playing the steps from a register
 * checkpoint gives them, with no inference. */
#pragma once

#include "history/history.h"

struct access_listener {
    /* As for memory_only_report, but that an access has no step, and may come twice. */
    void (*hear)(void *context, const struct access_report *access);
    void *context;
};

/* Each is false if work failed. This one runs on plain numbers while those give every address. */
bool page_report_accesses(struct history *history, uint32_t thread, const struct page *page,
                          struct access_listener listener);
/* And then it turns to this one, which uses a machine. */
bool page_deduce_accesses(struct history *history, uint32_t thread, const struct page *page,
                          struct access_listener listener);
