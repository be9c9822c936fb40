/* The notation in which the rules are written. Sizes are those of the kernel's structures, which are not
 * always libc's. */
#pragma once

#include "linux/system_call.h"

enum {
    SIZEOF_FLOCK = 32,
    SIZEOF_IFREQ = 40,
    SIZEOF_RUSAGE = 144,
    SIZEOF_SIGINFO = 128,
    SIZEOF_STAT = 144,
    SIZEOF_STATFS = 120,
    SIZEOF_TIME = 16,
    SIZEOF_TIMER = 32,
    SIZEOF_TIMEX = 208,
};

/* clang-format off */
/* Operands. */
#define LONG(n) {n, 64}
#define INT(n) {n, 32}
#define INSIDE(n, at) {n, 64, .offset = (at)}
#define LONG_AT(n, at) {n, 64, .is_loaded = true, .offset = (at)}
#define INT_AT(n, at) {n, 32, .is_loaded = true, .offset = (at)}

/* Buffers. */
#define IN(n, bytes) {LONG(n), .extra = (bytes), .flags = BUFFER_READ}
#define IN_EACH(n, count, bytes) {LONG(n), count, bytes, .flags = BUFFER_READ}
#define TEXT(n) {LONG(n), .flags = BUFFER_READ | BUFFER_STRING}
#define SENDS(n, count) {LONG(n), LONG(count), 1, .flags = BUFFER_READ | BUFFER_COUNTED}
#define GATHERS(n, count) {LONG(n), INT(count), 1, .flags = BUFFER_READ | BUFFER_COUNTED | BUFFER_IOVECS}
#define OUT(n, bytes) {LONG(n), .extra = (bytes)}
#define OUT_INSIDE(n, at, bytes) {INSIDE(n, at), .extra = (bytes)}
#define OUT_EACH(n, count, bytes) {LONG(n), count, bytes}
#define OUT_BITS(n, count) {LONG(n), INT(count), 8, .group_shift = 6}
#define FILLS(n, count, bytes) {LONG(n), count, bytes, .flags = BUFFER_COUNTED}
#define SCATTERS(n, count) {LONG(n), INT(count), 1, .flags = BUFFER_COUNTED | BUFFER_IOVECS}
/* The buffer at `n`, whose length lies at `length` and is updated. */
#define OUT_SIZED(n, length) {LONG(n), INT_AT(length, 0), 1}, OUT(length, 4)
/* The buffer that two fields of the structure at `n` describe. */
#define OUT_THROUGH(n, pointer, length) {LONG_AT(n, pointer), INT_AT(n, length), 1}

#define BUFFERS(...) (const struct buffer_rule[]){__VA_ARGS__, {{0}}}
#define NO_BUFFERS (const struct buffer_rule[]){{{0}}}
/* clang-format on */

/* For the commands from `first` to `last`. With no buffers at all, they are barriers. */
struct command_rule {
    uint32_t first, last;
    struct call_rule rule;
};

/* clang-format off */
#define COMMANDS(first, last, ...) {first, last, {BUFFERS(__VA_ARGS__)}}
#define COMMAND(command, ...) COMMANDS(command, command, __VA_ARGS__)
#define PURE_COMMANDS(first, last) {first, last, {NO_BUFFERS}}
#define PURE_COMMAND(command) PURE_COMMANDS(command, command)
#define BARRIER_COMMAND(command) {command, command}
/* clang-format on */

/* The first that has the command, or NULL. */
const struct command_rule *find_command(const struct command_rule *rules, size_t count, uint32_t command);

/* NULL for a barrier. */
const struct call_rule *command_rule(uint64_t number, uint32_t command);
const struct call_rule *ioctl_rule(uint32_t command);
