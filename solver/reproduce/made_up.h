/* Stand-ins for input that has left no trace. Such data often matters only by its amount and its shape. */
#pragma once

#include "base/array.h"

/* Each appends, and is false if memory ran out. */

/* At least so many bytes of whole lines. Seed 0 gives plain prose, and the others vary its lines and words.
 */
bool make_up_text(byte_array *text, size_t size, uint64_t seed);
/* A few lines: some of those given, which end with newlines, and very short ones of any characters. The last
 * is one of the first `likely` bytes, if there are any. Early numbers try each letter as a command. */
bool make_up_commands(byte_array *text, const byte_array *lines, size_t likely, uint64_t number);
/* Some of the text's lines, or all of them over and over. */
bool make_up_from_lines(byte_array *text, const byte_array *lines, uint64_t seed);
