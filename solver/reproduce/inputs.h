/* Writing a solved state's inputs into a folder, with a script that runs the program on them. */
#pragma once

#include "solver/executor/state.h"

struct written_inputs {
    uint64_t bytes; /* of standard input, files and sockets */
    unsigned files, sockets;
    char elsewhere[256]; /* an input that the program opens by a fixed absolute path, or "" */
};

/* Makes the folder unless it is there. It may not hold a reproduction already. */
bool prepare_folder(const char *folder, struct error *error);
/* `socket_library` is the file to preload if the program read from sockets, or NULL. */
bool write_inputs(struct state *state, const char *folder, const char *socket_library,
                  struct written_inputs *written, struct error *error);
