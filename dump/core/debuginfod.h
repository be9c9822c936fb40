/* Files from a debuginfod server, if the user has named one in DEBUGINFOD_URLS. */
#pragma once

enum debuginfod_file {
    DEBUGINFOD_EXECUTABLE,
    DEBUGINFOD_DEBUG_FILE,
};

/* The path of the file in the client's cache, to be freed; or NULL. */
char *debuginfod_fetch(const char *build_id, enum debuginfod_file kind);
