/* One decoded instruction, whichever library decoded it.
 *
 * Capstone gives the name and operands of integer instructions. Zydis gives those of vector instructions,
 * many of which Capstone lacks, and what any instruction reads and writes, which Capstone gets wrong. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/registers.h"

enum {
    MAX_INSTRUCTION_LENGTH = 15,
    NO_REGISTER = UINT8_MAX,
};

enum operand_kind {
    OPERAND_OTHER,
    OPERAND_GENERAL,
    OPERAND_VECTOR,
    OPERAND_MASK,
    OPERAND_MEMORY,
    OPERAND_IMMEDIATE,
};

struct operand {
    enum operand_kind kind;
    unsigned size;  /* in bytes; a register's whole size, and 0 for memory of no fixed extent */
    uint8_t number; /* of a register, within its kind */
    bool is_high_byte;
    /* Memory. A rip-relative address is absolute here. `segment` is R_FS_BASE, R_GS_BASE or NO_REGISTER. */
    uint8_t base, index, scale, segment;
    uint8_t vector_index; /* of a gather or scatter, which has no `index` */
    int64_t value;        /* the displacement, the immediate or a direct branch's target */
};

struct effect {
    struct operand operand;
    bool is_named, reads, writes;
    bool may_keep; /* the write may not happen */
};

enum encoding {
    ENCODING_LEGACY,
    ENCODING_VEX,
    ENCODING_EVEX,
};

struct instruction {
    uint64_t address;
    /* Lower case. Conditional ones are "jcc", "setcc" and "cmovcc", string ones have no size letter, and
     * far branches are "far". */
    char name[32];
    uint8_t length;
    uint8_t condition; /* as encoded */
    uint8_t opcode, modrm;
    enum encoding encoding;
    unsigned operand_size, address_size, vector_size; /* in bytes */
    uint8_t mask;                                     /* the k register that selects elements, or 0 */
    bool zeroes_masked, broadcasts;
    bool is_locked, is_repeated;
    bool is_x87, uses_mmx;
    bool is_scalar, is_irregular, needs_saved_state; /* see base/instruction_kinds.h */
    uint32_t flags_read, flags_written;              /* as in rflags */
    struct operand operands[5];                      /* the destination first; without the mask */
    struct effect effects[12];                       /* hidden operands too */
    size_t operand_count, effect_count;
};

struct decoder;

struct decoder *decoder_create(struct error *error);
void decoder_free(struct decoder *decoder);

/* Each is false if the bytes are no instruction. */
bool decode(struct decoder *decoder, uint64_t address, const uint8_t *bytes, size_t size,
            struct instruction *instruction);
bool decode_to_text(struct decoder *decoder, uint64_t address, const uint8_t *bytes, size_t size, char *text,
                    size_t text_size);

/* Rewrites the instruction to find its memory operand, if it has one, at `target`, below 2 GiB. */
bool decode_with_operand_at(struct decoder *decoder, uint8_t bytes[MAX_INSTRUCTION_LENGTH], size_t *length,
                            uint64_t target);
