/* Random instructions, and random states in which they are safe to run. */
#pragma once

#include "emulator/lift/decode.h"
#include "tests/emulator/cpu.h"

/* Often no instruction. */
void random_encoding(uint64_t *seed, uint8_t bytes[MAX_INSTRUCTION_LENGTH]);

/* False if the instruction would leave the scratch memory, or harm the test itself. */
bool random_state_for(uint64_t *seed, const struct instruction *instruction, struct cpu_state *state);
uint64_t address_in(const struct cpu_state *state, const struct operand *operand);
