/* What translated code has beside the program's own state, in the recorder and in the replayer alike.
 *
 * It lies in an arena at one fixed address, just below the lowest that the kernel gives a PIE. Sanitizers
 * allow memory there, and nothing else uses it, so the program's own addresses stay as they would be. %gs
 * points to a slot in it. r11 is the translator's cursor, and the program's own r11 waits in the slot. */
#pragma once

#define ARENA_ADDRESS 0x550000000000

#define SLOT_SAVED(reg) (8 * (reg))
#define SLOT_CURSOR 128

#ifndef __ASSEMBLER__
#include "base/registers.h"

enum {
    CURSOR = R_R11,
};
#endif
