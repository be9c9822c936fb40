/* Reads of bytes that nobody wrote. The missing statement belongs with those that wrote the bytes nearby. */
#include "diagnose/explain/investigation.h"

enum {
    NEIGHBOURHOOD = 8, /* bytes to each side */
    WIDEST_STORE = 64,
    MOST_RESIZES = 8,
    MOST_POINTER_HOPS = 16,
    PROMPT_STEPS = 32,
    FILLING_REACH = 1 << 20,
};

/* Bytes of an object that has lived since `birth`. */
struct hole {
    uint64_t start, end;
    struct address_range object;
    step_id birth, read;
    bool is_on_stack;
};

static bool find_first_write(struct investigation *on, const struct hole *hole, uint64_t start, uint64_t end,
                             struct access_report *write)
{
    struct access_search search = {hole->birth, MIN(hole->read, hole->birth + FILLING_REACH), .writes = true,
                                   .start = MAX(start, hole->object.start),
                                   .end = MIN(end, hole->object.end)};
    return search.start < search.end && search.from < search.to &&
           history_find_access(on->query->history, &search, write);
}

/* A write that follows the allocation at once is part of setting the block up. So is the first to a struct on
 * the stack. */
static bool find_short_fill(struct investigation *on, const struct hole *hole, struct access_report *write)
{
    return hole->object.start && find_first_write(on, hole, hole->object.start, hole->start, write) &&
           (hole->is_on_stack || write->step - hole->birth < PROMPT_STEPS);
}

/* The write that filled the nearest bytes, below the hole if it can. `field` is as in struct finding. */
static bool find_filler(struct investigation *on, const struct hole *hole, struct note *note, int *field)
{
    struct access_report write;
    bool is_adjacent =
        find_first_write(on, hole, hole->start - 1, hole->start, &write) ||
        find_first_write(on, hole, hole->end, hole->end + 1, &write) ||
        find_first_write(on, hole, hole->start - NEIGHBOURHOOD, hole->end + NEIGHBOURHOOD, &write);
    if (!is_adjacent && !find_short_fill(on, hole, &write))
        return false;
    uint32_t thread = timeline_step(query_timeline(on->query), write.step).thread;
    const struct call *library = library_call_around(on->query, thread, write.step);
    /* What a copy fills depends on its length. */
    *field = is_adjacent && !library && write.size <= WIDEST_STORE ? (int)(hole->start - write.address) : 0;
    *note = note_at(on, thread, write.step, write.exact,
                    phrase("%s fills bytes near %s, which is read before anything is written there",
                           library ? callee_phrase(library).text : "this code",
                           address_phrase(on->query, hole->read, partial_of(hole->start)).text));
    return true;
}

/* The suspects are the loop that went too far, the code that left the hole, and `plain`. */
static void blame_hole(struct investigation *on, struct lead lead, const struct hole *hole, uint32_t reader,
                       struct note plain)
{
    struct note better;
    int field = 0;
    note_list steps = {0};
    /* Text has no bound but its end. */
    bool is_of_array = hole->end - hole->start > 1 && is_next_element(on, hole->read, hole->start);
    if ((is_of_array && find_loop_test(on, reader, hole->read, &better)) ||
        find_boundary_test(on, reader, hole->read, &better) ||
        (!is_of_array && find_filler(on, hole, &better, &field))) {
        /* A missing statement would be on the next line. */
        bool is_first = lines_between(on, &better, &plain) >= CLOSE_LINES;
        struct lead own = lead;
        better.is_exact &= plain.is_exact;
        own.rank -= !is_first;
        lead.rank -= is_first;
        own.field = lead.field = field;
        add_note(on, &steps, plain);
        add_finding(on, own, better, &steps);
        add_note(on, &steps, better);
    }
    add_finding(on, lead, plain, &steps);
}

static struct hole hole_of(const struct hop *load, struct address_range object, step_id birth)
{
    uint64_t address = load->datum.address.value, mask = load->datum.mask;
    return (struct hole){address + __builtin_ctzll(mask) / 8, address + 8 - __builtin_clzll(mask) / 8, object,
                         birth, load->step};
}

static struct phrase part_phrase(const struct investigation *on, uint64_t offset)
{
    return on->query->redacts ? phrase("a part of it") : phrase("offset %lu", offset);
}

static struct note unwritten_note(struct investigation *on, const struct block *block, uint64_t offset)
{
    return allocation_note(
        on, block, phrase(", and %s is read before anything is written there", part_phrase(on, offset).text));
}

/* The block that brought an address into use, which realloc may have resized in place since; or NULL. */
static const struct block *first_block_at(struct investigation *on, uint64_t address, step_id step)
{
    const struct block *block = block_at(on, address, step);
    /* realloc still reads the block that it moves. */
    if (block && block->release && block->release->step < step &&
        (block->release->end < step || library_callee(block->release->callee)->role != ROLE_REALLOCATE))
        return NULL;
    for (unsigned i = 0; block && block->allocation && block->allocation->end < step && i < MOST_RESIZES;
         i++) {
        const struct call *call = block->allocation;
        struct partial_value old = call_argument(on->query, call, 1);
        if (library_callee(call->callee)->role != ROLE_REALLOCATE || (partial_is_whole(old) && !old.value))
            return block;
        const struct block *before = old.value ? block_at(on, old.value, call->step) : NULL;
        if (before && before->allocation && address - block->start >= before->size)
            return block;
        block = old.value == block->start ? before : NULL;
    }
    return NULL;
}

/* The block that a load is from, if nobody has written those bytes since it was allocated; or NULL. */
static const struct block *fresh_block(struct investigation *on, const struct hop *load,
                                       const struct hop *write)
{
    const struct block *block = first_block_at(on, load->datum.address.value, load->step);
    const struct call *call = block ? block->allocation : NULL;
    if (!call || write->kind == HOP_LOST ||
        (write->kind == HOP_OLDER ? call->end < query_first_step(on->query) : write->step > call->end) ||
        timeline_has_unseen(query_timeline(on->query), call->end, load->step))
        return NULL;
    return block;
}

static bool blame_fresh_object(struct investigation *on, struct lead lead, const struct hop *load,
                               const struct hop *write)
{
    struct block object;
    if (!find_new_object(on, load, &object))
        return false;
    const struct call *call = object.allocation;
    uint64_t offset = load->datum.address.value - object.start;
    if (write->kind == HOP_LOST || call->step < query_first_step(on->query) ||
        (write->kind != HOP_OLDER && write->step > call->step))
        return false;
    lead.kind = "uninitialised";
    struct hole hole =
        hole_of(load, (struct address_range){object.start, object.start + object.size}, call->end);
    blame_hole(on, lead, &hole, load->thread,
               note_at(on, call->thread, call->step, object.is_exact && write->is_exact,
                       phrase("%s makes an object, and %s is read before anything is written there",
                              callee_phrase(call).text, part_phrase(on, offset).text)));
    return true;
}

bool blame_fresh_block(struct investigation *on, struct lead lead, const struct hop *load,
                       const struct hop *write)
{
    const struct block *block = fresh_block(on, load, write);
    if (!block)
        return blame_fresh_object(on, lead, load, write);
    const struct call *call = block->allocation;
    struct note note = unwritten_note(on, block, load->datum.address.value - block->start);
    note.is_exact &= write->is_exact;
    /* Zeros are a value like any other, which the program may mean. */
    if (library_callee(call->callee)->is_zeroed) {
        lead.rank = MIN(lead.rank, RANK_ORIGIN);
        add_finding(on, lead, note, NULL);
        return true;
    }
    lead.kind = "uninitialised";
    struct hole hole =
        hole_of(load, (struct address_range){block->start, block->start + block->size}, call->end);
    blame_hole(on, lead, &hole, load->thread, note);
    return true;
}

void blame_missing_end(struct investigation *on, struct lead lead, const struct misuse *misuse)
{
    const struct block *block = &misuse->block;
    const struct library_function *function = library_callee(block->allocation->callee);
    uint64_t end = block->start + block->size;
    struct hole hole = {end - 1, end, {block->start, end}, block->allocation->end, misuse->step};
    struct access_search search = {misuse->step, hole.birth, .writes = true, .start = hole.start, .end = end};
    struct access_report access;
    struct note filler;
    if (misuse->address != end || function->is_zeroed || function->role == ROLE_REALLOCATE ||
        !history_place_access(on->query->history, misuse->step, 0, &access) || access.size != 1 ||
        history_find_access(on->query->history, &search, &access) ||
        !find_filler(on, &hole, &filler, &(int){0}))
        return;
    note_list steps = {0};
    add_note(on, &steps, unwritten_note(on, block, block->size - 1));
    add_note(on, &steps, misuse_note(on, misuse));
    lead.kind = "uninitialised";
    add_finding(on, lead, filler, &steps);
}

/* False if the load needs no pointer. One that it does need may be bad itself, and else shows where the
 * struct begins. */
static bool look_at_pointer(struct investigation *on, struct lead lead, const struct hop *load,
                            struct hole *hole)
{
    struct datum base;
    if (!base_of_access(on, load->thread, load->step, hole->start, &base) || base.reg == R_RSP ||
        base.value.value + sizeof(uint64_t[2]) >= hole->object.end)
        return false;
    if (base.value.value < hole->start)
        hole->object.start = base.value.value;
    origin pointer = {0};
    origin_trace_some(on->query, base, MOST_POINTER_HOPS, &pointer);
    blame_pointer(on, lead, &pointer, note_of_hop(on, load));
    array_free(&pointer);
    return true;
}

/* The frame that owns the address began after the write. */
bool blame_stale_stack(struct investigation *on, struct lead lead, const struct hop *load,
                       const struct hop *write)
{
    enum {
        REACH = 16
    };
    struct source_frame frames[REACH];
    if (!is_on_stack(on, &load->datum) || !(is_write(write) || write->kind == HOP_OLDER) || load->is_saving)
        return false;
    size_t count = source_stack(on->query, load->thread, load->step, frames, REACH);
    for (const struct source_frame *frame = frames;
         frame < frames + count && partial_is_whole(frame->address); frame++) {
        if (frame->is_inlined || frame->is_tail_caller || load->datum.address.value >= frame->address.value)
            continue;
        step_id written = is_write(write) ? write->step : query_first_step(on->query);
        if (frame->call == NO_INDEX || written >= frame->call || !is_own_frame(on->query, frame))
            return false;
        lead.kind = "uninitialised";
        struct hole hole = hole_of(load, (struct address_range){0, frame->address.value}, frame->entry);
        /* The reader of another's struct is seldom the one that should have filled it. */
        lead.is_doubtful |= hole.is_on_stack = look_at_pointer(on, lead, load, &hole);
        blame_hole(
            on, lead, &hole, load->thread,
            note_at(on, load->thread, load->step, write->is_exact,
                    phrase("%s is read from the stack at %s, where nothing was written since %.100s began",
                           value_phrase(on->query, datum_bits(&load->datum)).text,
                           address_phrase(on->query, load->step, load->datum.address).text,
                           function_phrase(&frame->location).text)));
        return true;
    }
    return false;
}

bool blame_unwritten(struct investigation *on, struct lead lead, const struct hop *load,
                     const struct hop *write)
{
    const struct block *block = fresh_block(on, load, write);
    return block ? !library_callee(block->allocation->callee)->is_zeroed &&
                       blame_fresh_block(on, lead, load, write)
                 : blame_stale_stack(on, lead, load, write) || blame_fresh_object(on, lead, load, write);
}
