/* A program that changes some watched memory in ways that a seed chooses, and saves the truth after each. */
#pragma once

#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    AREA = 1024, /* the bytes that are watched of each piece of memory */
    PAGE = 4096,
    SLOTS = 4, /* pages that are mapped again and again */
};

struct action {
    const char *family, *name;
    void (*run)(void);
};

/* The linker gathers these into one table. */
#define ACTION(family, name)                                                                                 \
    static void family##_##name(void);                                                                       \
    static const struct action entry_##family##_##name                                                       \
        __attribute__((used, section("actions"), aligned(8))) = {#family, #name, family##_##name};           \
    static void family##_##name(void)

extern char *slots[SLOTS];
extern bool is_read_only[SLOTS];
extern char signal_stack[16 * PAGE];
extern int file; /* a page for each slot */

uint64_t any(void);
/* Room for `size` bytes in watched memory that may be written. */
void *place(size_t size);
void *aligned_place(size_t size, size_t alignment);
/* 64 new bytes that are not watched. */
void *noise(void);
void idle(long rounds);
/* Runs one action that does not itself run others, and saves the truth. */
void act_simply(void);
void save_truth(const char *cause);

static inline size_t below(size_t limit)
{
    return any() % limit;
}
