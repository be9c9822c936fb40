#pragma once

#include <stdio.h>

/* A dump names the file, so only what looks like source code is opened. NULL for any other. */
FILE *open_source_file(const char *path);
