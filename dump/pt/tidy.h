/* Making a trace fit for any release of libipt. Packets that say nothing of the path become padding, and so
 * do the bytes that some errata leave. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* In place. What precedes the first PSB, or lies between damage and the next one, stays as it is. */
void tidy_packets(uint8_t *trace, size_t size);
