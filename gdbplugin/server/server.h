/* Serves a history over GDB's remote protocol, so that GDB's own reverse commands work on it. */
#pragma once

#include <stdbool.h>

#include "libreverse/reverse.h"

/* Opens the dump, and answers on standard input and output until GDB leaves. `pipes` is the folder of those
 * that the plugin asks through, or NULL. */
bool gdb_serve(const char *dump, rv_options options, rv_trust trust, const char *pipes, rv_error *error);
