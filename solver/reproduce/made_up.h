/* Stand-ins for input that has left no trace. Such data often matters only by its amount and its shape. */
#pragma once

#include "base/array.h"

/* Each appends, and is false if memory ran out. */

/* At least so many bytes of whole lines. Seed 0 gives plain prose, and the others vary its lines and words.
 */
bool make_up_text(byte_array *text, size_t size, uint64_t seed);
/* Some of the text's lines, or all of them over and over. */
bool make_up_from_lines(byte_array *text, const byte_array *lines, uint64_t seed);
