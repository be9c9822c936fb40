/* Reading a file of lines as people save it: with any line ends, a byte order mark or no-break spaces. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Gives `take` each line, without its end, until that fails. The error then names the file and the line. */
bool read_lines(FILE *file, const char *path,
                bool (*take)(void *context, char *line, unsigned number, struct error *error), void *context,
                struct error *error);
