/* Intel PT as packets, with no regard to code. */
#pragma once

#include <intel-pt.h>

#include "base/array.h"

bool packets_have_sync_point(const uint8_t *trace, size_t size);
bool packets_start_with_sync_point(const uint8_t *trace, size_t size);

/* False if memory ran out. */
bool packet_append(byte_array *trace, struct pt_packet packet);

/* A tidied copy of the trace, to be freed, that ends after a whole packet. If tracing is still on there and
 * `rip` is given, an interrupt at that address is added: a decoder would otherwise run on past it. */
uint8_t *packets_close(const uint8_t *trace, size_t size, const uint64_t *rip, size_t *closed_size);
