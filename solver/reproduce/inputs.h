/* The inputs of a run, and writing them into a folder with a script that runs the program on them. */
#pragma once

#include "base/array.h"
#include "base/error.h"

enum {
    LARGEST_INPUT = 1 << 30
};

enum input_kind {
    INPUT_STDIN,
    INPUT_FILE,
    INPUT_FOLDER,
    INPUT_OUTPUT, /* a file that the program makes, which needs only its folder */
    INPUT_SOCKET,
};

struct input {
    enum input_kind kind;
    char *path; /* or NULL */
    byte_array bytes;
    uint64_t solved_size;       /* of a solution: the path says nothing of the bytes from here on */
    ARRAY(uint64_t) read_sizes; /* of a socket */
};

typedef ARRAY(char *) string_array;

/* It owns all that it points to. */
struct inputs {
    ARRAY(struct input) list;
    string_array arguments, environment;
    string_array binaries; /* where they are on this machine: the program, and then what else it must read */
    unsigned exit_status;  /* that the run should end with, or 0 */
    bool has_fixed_addresses; /* as under a debugger */
    /* What it drew by chance: see chance_player.c. */
    ARRAY(uint64_t) clock;
    byte_array random;
};

/* These are false or NULL if memory ran out. */
struct input *inputs_add(struct inputs *inputs, enum input_kind kind, const char *path);
bool strings_add(string_array *strings, const char *text);
/* Makes it at least so long, and returns its bytes from there on. */
uint8_t *input_reach(struct input *input, uint64_t offset, uint64_t size);
void inputs_keep_first(struct inputs *inputs, size_t count);
void inputs_free(struct inputs *inputs);

struct written_inputs {
    uint64_t bytes; /* of standard input, files and sockets */
    unsigned files, sockets;
    char elsewhere[256]; /* an input that the program opens by a fixed absolute path, or "" */
};

/* folder.c. Makes the folder unless it is there. It may not hold a reproduction already. */
bool prepare_folder(const char *folder, struct error *error);
/* `socket_library` is the file to preload if the program read from sockets, or NULL. Beside it lies
 * chance.so. */
bool write_inputs(const struct inputs *inputs, const char *folder, const char *socket_library,
                  struct written_inputs *written, struct error *error);

/* Takes out all that the last one put there. */
void remove_inputs(const char *folder);

/* solved_inputs.c and replayed_inputs.c. The latter adds all but the binaries. */
struct state;
struct history;
bool inputs_of_state(struct inputs *inputs, struct state *state, struct error *error);
bool inputs_of_replay(struct inputs *inputs, struct history *history, struct error *error);
/* replayed_clock.c. False if memory ran out. */
bool clock_of_replay(struct inputs *inputs, struct history *history, uint64_t vdso_start);
