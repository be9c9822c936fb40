/* The unresolved stores, grouped by the marks that make one a suspect for a link. See risk.h. */
#pragma once

#include "dataflow/memory/risk.h"

struct suspects;

/* Of the stores that are unresolved now. NULL if memory ran out. */
struct suspects *suspects_create(struct memory *memory);
void suspects_free(struct suspects *suspects);

/* Learns from a newly resolved access, which is no longer a suspect. */
void suspects_observe(struct suspects *suspects, uint32_t access);

/* The store is a suspect again. */
void suspects_forget(struct suspects *suspects, uint32_t access);

/* Learns from the values and addresses that they have by now. False if memory ran out. */
bool suspects_take_stock(struct suspects *suspects);

struct suspect {
    enum mark mark;
    uint32_t store; /* 0 if none has a mark */
};

/* The worst among accesses [first, end). */
struct suspect suspects_between(const struct suspects *suspects, const struct stretch *stretch,
                                uint32_t first, uint32_t end);

/* One whose instruction is a partner of the site, or 0. */
uint32_t suspects_partner_between(const struct suspects *suspects, uint32_t site, uint32_t first,
                                  uint32_t end);
