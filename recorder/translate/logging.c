/* The code that puts values in a block's record. */
#include "recorder/translate/generator.h"

static struct memory in_record(const struct generator *generator, int cursor, unsigned offset)
{
    return at_register(cursor, (int)offset - (int)generator->plan->record_size);
}

/* For while r11 is the program's. */
static int borrow_cursor(struct generator *generator)
{
    if (!generator->is_swapped)
        return CURSOR;
    int cursor = free_register(generator);
    save(generator, cursor);
    emit_load(generator->code, cursor, in_slot(SLOT_CURSOR), 8);
    return cursor;
}

static void return_cursor(struct generator *generator, int cursor)
{
    if (cursor != CURSOR)
        restore(generator, cursor);
}

static void log_register(struct generator *generator, const struct logged_value *value)
{
    swap_cursor(generator, value->reg == CURSOR);
    int cursor = borrow_cursor(generator);
    emit_store(generator->code, in_record(generator, cursor, value->offset), value->reg, MAX(value->size, 4));
    return_cursor(generator, cursor);
}

static void log_overwritten(struct generator *generator, const struct logged_value *value)
{
    struct code_buffer *code = generator->code;
    swap_cursor(generator, generator->form->used >> CURSOR & 1);
    int cursor = borrow_cursor(generator), scratch = free_register(generator);
    save(generator, scratch);
    for (unsigned done = 0; done < value->size; done += 8) {
        struct memory memory =
            generator->form->pushes ? at_register(R_RSP, -value->size) : reach_operand(generator, scratch);
        memory.displacement = (uint32_t)memory.displacement + done;
        mark(generator, POINT_PROBE);
        emit_load(code, scratch, memory, MIN(value->size, 8));
        mark(generator, 0);
        emit_store(code, in_record(generator, cursor, value->offset + done), scratch,
                   value->size < 8 ? 4 : 8);
    }
    restore(generator, scratch);
    return_cursor(generator, cursor);
}

static void log_truth(struct generator *generator, const struct logged_value *value)
{
    struct code_buffer *code = generator->code;
    for (int reg = 0; reg < R_GENERAL_COUNT; reg++)
        if (reg != CURSOR)
            emit_store(code, in_record(generator, CURSOR, value->offset + 8 * reg), reg, 8);
    emit_load(code, R_RAX, in_slot(SLOT_SAVED(CURSOR)), 8);
    emit_store(code, in_record(generator, CURSOR, value->offset + 8 * CURSOR), R_RAX, 8);
    emit_flags_to_ax(code);
    emit_store(code, in_record(generator, CURSOR, value->offset + 8 * R_GENERAL_COUNT), R_RAX, 4);
    emit_move(code, R_RSI, CURSOR, 8);
    emit_load_string_byte(code);
    emit_store(code, in_record(generator, CURSOR, value->offset + 8 * R_GENERAL_COUNT + 4), R_RSI, 4);
    emit_load(code, R_RSI, in_record(generator, CURSOR, value->offset + 8 * R_RSI), 8);
    emit_load(code, R_RAX, in_record(generator, CURSOR, value->offset + 8 * R_RAX), 8);
}

/* An atomic instruction has made earlier stores visible already. */
static void log_time(struct generator *generator, const struct logged_value *value)
{
    save(generator, R_RAX);
    save(generator, R_RDX);
    emit_read_clock(generator->code);
    emit_store(generator->code, in_record(generator, CURSOR, value->offset), R_RAX, 4);
    emit_store(generator->code, in_record(generator, CURSOR, value->offset + 4), R_RDX, 4);
    restore(generator, R_RAX);
    restore(generator, R_RDX);
}

static void follow_lock(struct generator *generator, const struct logged_value *value)
{
    struct code_buffer *code = generator->code;
    uint32_t site = cache_add_site(generator->cache, code, (struct stub_site){.kind = SITE_LOCK, value->reg},
                                   value->kind == VALUE_LOCK ? runtime_lock : runtime_unlock);
    ((struct stub_site *)(code->arena + site))->resume = code->at;
}

void log_value(struct generator *generator, const struct logged_value *value)
{
    if (value->kind == VALUE_LOADED || value->kind == VALUE_REGISTER) {
        log_register(generator, value);
        return;
    }
    if (value->kind == VALUE_OVERWRITTEN) {
        log_overwritten(generator, value);
        return;
    }
    swap_cursor(generator, false);
    if (value->kind == VALUE_TRUTH)
        log_truth(generator, value);
    else if (value->kind == VALUE_LOCK || value->kind == VALUE_UNLOCK)
        follow_lock(generator, value);
    else if (value->kind == VALUE_TIME)
        log_time(generator, value);
    else
        emit_store_vector(generator->code, in_record(generator, CURSOR, value->offset), value->reg,
                          value->size);
}
