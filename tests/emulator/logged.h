/* What the translator logs by default for an instruction, in the emulator's terms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/registers.h"

struct logged {
    bool registers[R_ALL_COUNT];  /* after it; R_RFLAGS stands for the status flags */
    unsigned loaded, overwritten; /* how many bytes of its operand */
};

/* Of 32 bytes. False if it is not translated. */
bool logged_for(const uint8_t *bytes, struct logged *logged);
