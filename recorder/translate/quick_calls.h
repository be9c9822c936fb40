/* The table by which the runtime logs system calls without the monitor's help. It lies at ARENA_QUICK_CALLS:
 * a 16-bit offset for each number, which leads to a row of rules. The first whose command fits counts. */
#pragma once

#define QUICK_COMMAND 0
#define QUICK_MASK 4
#define QUICK_COMMAND_PLACE 8
#define QUICK_FLAGS 9
#define QUICK_BUFFERS 12
#define QUICK_CALL_SIZE 52

#define QUICK_ASKS_BEFORE 1
#define QUICK_ASKS_AFTER 2
#define QUICK_KEEPS_TURN 4
#define QUICK_YIELDS 8

#define OUTPUT_POINTER_PLACE 0
#define OUTPUT_COUNT_PLACE 1
#define OUTPUT_FLAGS 2
#define OUTPUT_GROUP_SHIFT 3
#define OUTPUT_SIZE 4
#define OUTPUT_EXTRA 6
#define OUTPUT_RULE_SIZE 8

#define QUICK_COUNTED 1
#define QUICK_DIRECT 2
#define QUICK_NARROW 4   /* its count has 32 bits */
#define QUICK_TOO_HARD 8 /* unless the pointer is null */

#ifndef __ASSEMBLER__
#include <stdint.h>

void write_quick_calls(uint8_t *table);
#endif
