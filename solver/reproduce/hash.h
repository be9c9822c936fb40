/* Looking into an address that is computed from a name, such as that of a slot in a hash table. */
#pragma once

#include "solver/terms/constraints.h"

struct hash {
    term_id address;
    term_list cone;  /* all that went into it, also through a salt */
    term_list bytes; /* those of input among them, in order of place */
};

/* False if that is too much work. */
bool hash_open(struct hash *hash, struct terms *terms, term_id address);
void hash_free(struct hash *hash);

/* Of a byte of input. Neighbours differ by 1. */
uint64_t place_of_byte(const struct terms *terms, term_id byte);
/* How much the path has left open of such a byte, from 0 to 8. */
unsigned open_bits_of_byte(struct constraints *constraints, term_id byte);

/* About how much the address tells. */
unsigned hash_told_bits(const struct hash *hash, const struct terms *terms);
/* Whether any name gives some slot. Otherwise it is an index: a number that the input spells. */
bool hash_scrambles(const struct hash *hash, struct constraints *constraints);
/* Whether it was cut down to a table's size, by a mask or a remainder. */
bool hash_is_reduced(const struct hash *hash, const struct terms *terms);
/* Differs with the place and size of the table. */
uint64_t hash_table_id(const struct hash *hash, const struct terms *terms);
/* The same in each walk of a path, whatever the input. */
uint32_t hash_label(const struct hash *hash, const struct terms *terms);
/* The address for a made-up name and salt. */
uint64_t hash_at_random(struct hash *hash, struct constraints *constraints, uint64_t seed);
