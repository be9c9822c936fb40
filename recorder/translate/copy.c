/* Moving an instruction to the arena, from where operands relative to rip are out of reach. */
#include "recorder/translate/generator.h"

enum {
    MODRM_REGISTER = 0x38,
    MODRM_BASE_AND_LONG_DISPLACEMENT = 0x80,
    MODRM_SIB = 4,
    SIB_ABSOLUTE = 0x25,
};

static uint64_t absolute_address(const struct generator *generator)
{
    const struct form *form = generator->form;
    uint64_t address = (form->is_relative ? end_of(generator->original) : 0) +
                       read_field(generator->bytes, form->displacement);
    return form->operand.is_narrow ? (uint32_t)address : address;
}

struct memory reach_operand(struct generator *generator, int scratch)
{
    struct memory memory = generator->form->operand;
    if (memory.base != NO_REGISTER || memory.index != NO_REGISTER) {
        memory.displacement += (int32_t)read_field(generator->bytes, generator->form->displacement);
        return memory;
    }
    uint64_t address = absolute_address(generator);
    memory.is_narrow = false;
    memory.displacement = address <= INT32_MAX ? address : 0;
    if (address > INT32_MAX) {
        memory.base = scratch;
        emit_constant(generator->code, scratch, address);
    }
    return memory;
}

/* Clears the bit that extends the index register, and sets that of the base. */
static void extend_base(const struct form *form, uint8_t *bytes, bool is_extended)
{
    enum {
        REX_X = 2,
        REX_B = 1,
        INVERTED_X = 0x40,
        INVERTED_B = 0x20
    };
    uint8_t *extension = bytes + form->extension_offset;
    if (form->has_inverted_extension)
        *extension |= INVERTED_X | INVERTED_B;
    else if (form->has_rex)
        *extension = (*extension & ~(REX_X | REX_B)) | is_extended;
}

static void copy_relative(struct generator *generator, uint64_t address)
{
    const struct form *form = generator->form;
    struct code_buffer *code = generator->code;
    /* A register that the instruction replaces need not be restored, so it makes the best base. */
    int replaced = form->replaces_register ? form->first_register : NO_REGISTER;
    if (form->is_lea && replaced != NO_REGISTER) {
        mark(generator, 0);
        emit_constant(code, replaced, form->is_wide ? address : (uint32_t)address);
        return;
    }
    bool is_low = address <= INT32_MAX && form->length < ZYDIS_MAX_INSTRUCTION_LENGTH;
    int base = replaced != NO_REGISTER && replaced != CURSOR && (replaced & 7) != MODRM_SIB
                   ? replaced
                   : free_register(generator);
    if (!is_low) {
        save(generator, base);
        emit_constant(code, base, address);
    }
    mark(generator, 0);
    const uint8_t *bytes = generator->bytes;
    unsigned modrm = form->modrm_offset, rest = modrm + 1 + sizeof(uint32_t);
    uint8_t *copy = code->arena + code->at, reg = bytes[modrm] & MODRM_REGISTER;
    emit_bytes(code, bytes, modrm);
    extend_base(form, copy, !is_low && base >= 8);
    if (is_low)
        emit_bytes(code, (uint8_t[]){reg | MODRM_SIB, SIB_ABSOLUTE}, 2);
    else
        emit_bytes(code, (uint8_t[]){reg | MODRM_BASE_AND_LONG_DISPLACEMENT | (base & 7)}, 1);
    emit_bytes(code, &(uint32_t){is_low ? address : 0}, sizeof(uint32_t));
    emit_bytes(code, bytes + rest, form->length - rest);
    if (!is_low && base != replaced)
        restore(generator, base);
    generator->saved = 0;
}

void copy_instruction(struct generator *generator)
{
    const struct form *form = generator->form;
    if (form->is_nop)
        return;
    if (form->used >> CURSOR & 1)
        swap_cursor(generator, true);
    generator->has_changed_r11 |= form->written >> CURSOR & 1;
    if (form->is_relative) {
        copy_relative(generator, absolute_address(generator));
        return;
    }
    mark(generator, 0);
    /* Copying a fixed number of bytes is much faster, and what follows replaces the excess. */
    memcpy(generator->code->arena + generator->code->at, generator->bytes, FETCHED_BYTES);
    generator->code->at += form->length;
}
