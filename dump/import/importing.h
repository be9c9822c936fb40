/* An import under way. The core, or an empty dump, is opened; the traces and what is known of the address
 * space are added to it in memory and checked by decoding; and the whole is written out. */
#pragma once

#include "dump/contents.h"
#include "dump/import/attribution.h"
#include "dump/import/import.h"

struct import {
    const struct import_options *options;
    struct error *error;
    struct dump *dump;
    struct capture capture;
    struct attribution attribution;
    int pid; /* in the capture */
    /* What the dump's additions lie in. */
    ARRAY(struct file) files;
    ARRAY(byte_array) traces;
    struct writer added;

    bool *module_ran;
    bool ran_writable_code;
    struct writer writer;
};

/* In the order in which they run for a capture. */
bool choose_process(struct import *import);
bool add_traces(struct import *import);
bool add_address_space(struct import *import);
