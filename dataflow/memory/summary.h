/* What some steps do to memory, in brief. It outlives the inference that it came from, and lets a value be
 * carried across those steps, or a search pass over them. */
#pragma once

#include "base/array.h"
#include "dataflow/infer.h"

/* Some bytes of a word, a bit each. */
struct trusted_bytes {
    uint8_t known, exact;
    uint8_t doubtful; /* not known: too risky to show, but another inference may try them */
};

struct summarised_word {
    uint64_t address;
    uint64_t first, last; /* its values before and after the steps */
    struct trusted_bytes first_trust, last_trust;
    struct trusted_bytes kept; /* throughout */
    uint8_t read, written;
};

/* In order, and apart. */
typedef ARRAY(struct address_range { uint64_t start, end; }) address_ranges;

struct memory_summary {
    ARRAY(struct summarised_word) words; /* in address order: those that short accesses touched */
    address_ranges read, written;        /* by long ones */
    address_ranges remapped, protected, exposed;
    /* What any other word keeps, by its place and by whether it maps a file. */
    struct trusted_bytes kept[PLACE_UNMAPPED + 1][2];
    uint64_t unplaced, inexactly_placed; /* stores */
};

/* The bytes of a word that no step from `first` up to `end` changed. */
struct trusted_bytes inference_kept(struct inference *inference, uint32_t first, uint32_t end, uint64_t word);

/* False if memory ran out. */
bool inference_summarise(struct inference *inference, uint32_t first, uint32_t end,
                         struct memory_summary *summary);
void memory_summary_free(struct memory_summary *summary);

/* Or NULL. */
const struct summarised_word *summarised_word_at(const struct memory_summary *summary, uint64_t word);
/* For a word that is not listed. None if only the inference itself can tell. */
struct trusted_bytes summary_kept(const struct memory_summary *summary, uint64_t word,
                                  const struct final_word *place);
/* False if memory_find_access would find nothing in all the steps. */
bool summary_may_find(const struct memory_summary *summary, const struct access_search *search);

/* The bytes that have all their bits in the mask. */
uint8_t whole_bytes(uint64_t mask);

static inline struct trusted_bytes trusted_bytes_of(struct partial_value value)
{
    return (struct trusted_bytes){whole_bytes(value.known), whole_bytes(value.exact)};
}
