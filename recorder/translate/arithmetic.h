/* Integer operations for the interpreter. The processor itself does them, so every flag is as it would be. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdint.h>

/* Sets `left` to the result, of so many bits. False if it does not know the operation. */
bool compute(ZydisMnemonic operation, unsigned bits, uint64_t *left, uint64_t right, uint64_t *flags);
/* `condition` is the low 4 bits of a jcc's opcode. */
bool condition_is_met(unsigned condition, uint64_t flags);
