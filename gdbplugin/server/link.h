/* The framing of the remote protocol. */
#pragma once

#include <stdio.h>

#include "base/array.h"

enum {
    PACKET_SIZE = 1 << 16
};

struct link {
    int input, output;
    bool skips_acknowledgements;
    bool was_interrupted; /* between two packets, as while GDB passes breakpoints whose condition is false */
    uint8_t received[4096];
    size_t received_at, received_count;
    char packet[PACKET_SIZE + 1];
    byte_array reply;
};

/* The next packet, ended with NUL; or NULL once the other side is gone. One that is too long comes out empty.
 */
char *link_receive(struct link *link);
/* Waits for a packet or the end, or for input on `other`, which may be -1. False for the last. */
bool link_await(struct link *link, int other);
/* Whether GDB sends something in that time, and before `other` can be read. */
bool link_has_input_within(const struct link *link, int other, int milliseconds);
/* Whether the user has pressed Ctrl-C since the last packet. */
bool link_is_interrupted(struct link *link);

void reply_text(struct link *link, const char *format, ...) __attribute__((format(printf, 2, 3)));
void reply_hex(struct link *link, const void *bytes, size_t size);
void reply_binary(struct link *link, const void *bytes, size_t size);
void link_send_reply(struct link *link);

/* Prints on GDB's console. Only while it waits for a stop or for a monitor command, and the reply is empty.
 */
void link_print(struct link *link, const char *text, size_t size);

/* Turns hex into text in place. */
char *text_of_hex(char *hex);
