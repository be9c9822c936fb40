/* Where and when memory lay open to a writer that the path does not show. No value is carried across that. */
#pragma once

#include "base/array.h"
#include "dataflow/infer.h"

struct exposures {
    /* In order of address. `reach` is the greatest end so far. */
    ARRAY(struct listed_exposure {
        struct exposure exposure;
        uint64_t reach;
    })
    ranges;
    ARRAY(struct exposure) total; /* those of all writable memory */
    /* For each piece: when the first of those from it on began, and the last of those up to it ended. */
    ARRAY(struct piece_times {
        uint32_t first_step;
        uint64_t earliest, latest;
    })
    pieces;
    ARRAY(uint32_t) file_writes; /* steps */
};

/* False if memory ran out. They must come in order of address. */
bool exposures_add(struct exposures *exposures, struct exposure exposure);
/* After the last piece. */
void exposures_finish(struct exposures *exposures);
void exposures_free(struct exposures *exposures);

/* Whether some range ever holds a byte of the word. */
bool exposures_touch(const struct exposures *exposures, uint64_t word);

/* Steps `first` to `last`, both included; UINT32_MAX is the core. */
struct steps {
    uint32_t first, last;
};

bool is_exposed_in_range(const struct exposures *exposures, uint64_t word, uint8_t bytes, struct steps steps);
bool is_exposed_totally(const struct exposures *exposures, struct steps steps);
bool is_file_written(const struct exposures *exposures, struct steps steps);
