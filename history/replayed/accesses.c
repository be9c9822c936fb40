/* The accesses of a step: its micro-ops with the true registers, or else what the log says that it wrote.
 *
 * An address seldom needs more than two general registers, which are quick to have. So only the micro-ops
 * that one depends on are run, and memory is read only for a value that is asked for. */
#include "base/util.h"
#include "emulator/machine/machine_state.h"
#include "history/replayed/replayed.h"
#include "linux/ranges.h"

struct running {
    struct history *history;
    step_id step;
    uint32_t thread;
    const struct meaning *meaning;
    bool is_lost; /* something was not known */
};

static uint64_t take(struct running *running, struct partial_value value)
{
    running->is_lost |= value.known != UINT64_MAX;
    return value.value;
}

static uint64_t register_at(struct running *running, unsigned reg, step_id step)
{
    return take(running, replayed_register(running->history, running->thread, reg, step));
}

static uint64_t evaluate(struct running *running, slot source)
{
    const struct meaning *meaning = running->meaning;
    if (source >= SLOT_CONSTANT)
        return meaning->constants[source - SLOT_CONSTANT];
    if (source == NO_SLOT || source == SLOT_ITERATIONS_LEFT)
        return 0;
    if (source < R_ALL_COUNT)
        return register_at(running, source, running->step);
    if (source == SLOT_DIRECTION)
        return !!(register_at(running, R_RFLAGS, running->step) & FLAG_DIRECTION);
    for (const struct uop *uop = meaning->uops; uop < meaning->uops + meaning->uop_count; uop++) {
        if (uop->result == source && uop->kind == UOP_APPLY)
            return operation_evaluate(uop->operation, uop->size, evaluate(running, uop->a),
                                      evaluate(running, uop->b), evaluate(running, uop->c));
        if (uop->result == source && uop->kind == UOP_LOAD)
            return take(running,
                        replayed_last_seen(running->history, running->step,
                                           evaluate(running, uop->a) + uop->displacement, uop->size));
    }
    /* Such as how far `repe cmps` went. */
    for (const struct output *output = meaning->outputs; output < meaning->outputs + meaning->output_count;
         output++)
        if (output->value == source && output->target < R_GENERAL_COUNT)
            return register_at(running, output->target, running->step + 1);
    return take(running, (struct partial_value){0});
}

static void add(struct history *history, struct placed_access access)
{
    access.size = MIN(access.size, UINT64_MAX - access.address);
    if ((access.size || !access.is_resolved) && !array_push(&history->replayed->accesses, access))
        work_lacks_memory(&history->work);
}

static void add_at(struct running *running, slot base, int32_t displacement, struct placed_access access)
{
    if (!access.size && !running->is_lost)
        return;
    access.address = evaluate(running, base) + displacement;
    access.is_resolved = !running->is_lost;
    add(running->history, access);
}

static void add_of_uop(struct running *running, const struct uop *uop)
{
    struct placed_access access = {.writes = uop->kind != UOP_LOAD && uop->kind != UOP_LOAD_MASKED &&
                                             uop->kind != UOP_READ_RANGE};
    running->is_lost = false;
    switch (uop->kind) {
    case UOP_LOAD:
    case UOP_STORE:
        access.size = uop->size;
        access.mask = low_bits(uop->size);
        return add_at(running, uop->a, uop->displacement, access);
    case UOP_LOAD_MASKED:
    case UOP_STORE_MASKED:
        access.mask = evaluate(running, uop->c);
        access.size = access.mask ? 8 : 0;
        return add_at(running, uop->a, uop->displacement, access);
    case UOP_COPY:
        add_at(running, uop->c, 0, (struct placed_access){.size = evaluate(running, uop->b)});
        __attribute__((fallthrough));
    case UOP_READ_RANGE:
    case UOP_CLOBBER:
    case UOP_FILL:
        access.size = evaluate(running, uop->b);
        return add_at(running, uop->a, 0, access);
    case UOP_SAVE_STATE:
        access.size = saved_state_size(evaluate(running, uop->b) &
                                           (dump_summary(running->history->dump)->xcr0 ?: UINT64_MAX),
                                       uop->operation);
        return add_at(running, uop->a, 0, access);
    default:
        return;
    }
}

static bool read_for_call(void *context, uint64_t address, void *into, size_t size)
{
    struct running *running = context;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)into)[i] =
            take(running, replayed_last_seen(running->history, running->step, address + i, 1));
    return !running->is_lost;
}

static void add_if_read(void *context, uint64_t start, uint64_t length, unsigned flags)
{
    if (flags & BUFFER_READ)
        add(((struct running *)context)->history, (struct placed_access){start, length, .is_resolved = true});
}

static void add_reads_of_call(struct running *running)
{
    uint64_t registers[R_GENERAL_COUNT];
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        registers[reg] = register_at(running, reg, running->step);
    struct made_call call = call_in_registers(registers[R_RAX], registers);
    call.result = register_at(running, R_RAX, running->step + 1);
    call.has_result = true;
    if (!running->is_lost)
        call_ranges(&call, &(struct call_memory){read_for_call, add_if_read, running});
}

static void add_effects(struct history *history, step_id step)
{
    const struct replay_range *ranges;
    size_t count;
    if (ASK_REPLAYER(history, replay_effects, step, &ranges, &count))
        for (; count--; ranges++)
            add(history, (struct placed_access){ranges->start, ranges->end - ranges->start, 0, true, true});
}

/* A `rep` instruction that the dump found half done is no step, so what it wrote joins the thread's last. */
static bool has_unfinished_write(const struct thread *thread)
{
    const struct lifted *lifted = thread->next_site->lifted;
    for (size_t i = 0; lifted && lifted->is_repeated && thread->step_count && i < lifted->meaning.uop_count;
         i++)
        if (lifted->meaning.uops[i].kind == UOP_COPY || lifted->meaning.uops[i].kind == UOP_FILL)
            return true;
    return false;
}

static void add_unfinished(struct running *running, const struct thread *thread)
{
    const struct meaning *meaning = running->meaning;
    slot source = R_RDI;
    for (size_t i = 0; i < meaning->output_count; i++)
        source = meaning->outputs[i].target == R_RDI ? meaning->outputs[i].value : source;
    uint64_t begun = evaluate(running, source), reached = thread->core->registers[R_RDI];
    add(running->history,
        (struct placed_access){begun, reached - begun, 0, true, !running->is_lost && begun <= reached});
}

static bool list_accesses(struct history *history, step_id step)
{
    struct replayed *replayed = history->replayed;
    if (replayed->listed_step == step)
        return true;
    struct step at = timeline_step(&history->timeline, step);
    const struct lifted *lifted = at.site->lifted;
    replayed->accesses.count = 0;
    if (lifted && lifted->flow == CONTROL_SYSTEM_CALL)
        add_reads_of_call(&(struct running){history, step, at.thread});
    if (!lifted || lifted->flow == CONTROL_SYSTEM_CALL)
        add_effects(history, step);
    else
        for (size_t i = 0; i < lifted->meaning.uop_count; i++)
            if (lifted->meaning.uops[i].kind >= UOP_LOAD)
                add_of_uop(&(struct running){history, step, at.thread, &lifted->meaning},
                           &lifted->meaning.uops[i]);
    const struct thread *thread = &history->timeline.threads.items[at.thread];
    if (lifted && at.index + 1 == thread->step_count && has_unfinished_write(thread))
        add_unfinished(&(struct running){history, step, at.thread, &lifted->meaning}, thread);
    replayed->listed_step = history->work.has_failed ? NO_INDEX : step;
    return !history->work.has_failed;
}

static uint64_t bits_accessed_by(struct history *history, step_id step, uint64_t address, bool writes)
{
    unsigned bytes = 0;
    size_t count = list_accesses(history, step) ? history->replayed->accesses.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct placed_access *access = &history->replayed->accesses.items[i];
        int64_t offset = (int64_t)(access->address - address);
        if (access->is_resolved && access->writes == writes && offset > -8 && offset < 8)
            bytes |= offset < 0 ? access->mask >> -offset : access->mask << offset;
    }
    return byte_mask(bytes & UINT8_MAX);
}

uint64_t replayed_accessed_bits(struct history *history, step_id step, uint64_t address)
{
    return (step > history->timeline.first_step ? bits_accessed_by(history, step - 1, address, true) : 0) |
           bits_accessed_by(history, step, address, false);
}

/* Even of volatile memory, the log has what a load found, and a store is the program's own. */
static struct partial_value value_of(struct history *history, step_id step,
                                     const struct placed_access *access)
{
    struct partial_value value =
        replayed_last_seen(history, step + access->writes, access->address, access->size);
    uint64_t selected = access->mask == low_bits(access->size) ? UINT64_MAX : byte_mask(access->mask);
    return (struct partial_value){value.value & selected, value.known & selected, value.known & selected};
}

static struct access_report report_on(struct history *history, step_id step,
                                      const struct placed_access *access, bool wants_value)
{
    if (!access->is_resolved)
        return (struct access_report){step, access->writes};
    return (struct access_report){step,
                                  access->writes,
                                  true,
                                  true,
                                  access->address,
                                  access->size,
                                  wants_value && access->mask ? value_of(history, step, access)
                                                              : (struct partial_value){0}};
}

bool replayed_access(struct history *history, step_id step, size_t index, bool wants_value,
                     struct access_report *report)
{
    if (!list_accesses(history, step) || index >= history->replayed->accesses.count)
        return false;
    *report = report_on(history, step, &history->replayed->accesses.items[index], wants_value);
    return true;
}

static bool is_wanted(const struct placed_access *access, const struct access_search *search)
{
    if (!access->is_resolved || !(access->writes ? search->writes : search->reads) ||
        access->address >= search->end || access->address + access->size <= search->start)
        return false;
    uint64_t before = search->start - MIN(search->start, access->address);
    return !access->mask ||
           access->mask & low_bits(MIN(search->end - access->address, 8)) & ~low_bits(before);
}

static bool find_in_step(struct history *history, step_id step, const struct access_search *search,
                         struct access_report *report)
{
    size_t count = list_accesses(history, step) ? history->replayed->accesses.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct placed_access *access =
            &history->replayed->accesses.items[search->to > search->from ? i : count - 1 - i];
        if (is_wanted(access, search)) {
            *report = report_on(history, step, access, true);
            return true;
        }
    }
    return false;
}

/* The replayer does not know of the steps that an unfinished write joins. */
static bool find_candidate(struct history *history, struct replay_search search, step_id *found)
{
    const struct timeline *timeline = &history->timeline;
    bool is_forward = search.to > search.from;
    step_id joined = NOT_FOUND;
    array_for_each (thread, &timeline->threads) {
        step_id last = has_unfinished_write(thread)
                           ? timeline_step_of(timeline, thread, thread->step_count - 1)
                           : NOT_FOUND;
        if (last >= MIN(search.from, search.to) && last < MAX(search.from, search.to)) {
            joined = last;
            search.to = last + is_forward;
        }
    }
    if (!ASK_REPLAYER(history, replay_find, &search, found))
        return false;
    *found = *found == NOT_FOUND ? joined : *found;
    return *found != NOT_FOUND;
}

bool replayed_find_access(struct history *history, const struct access_search *search,
                          struct access_report *report)
{
    enum {
        NEAR = 256 /* steps, which are quicker looked at than searched */
    };
    step_id first = history->timeline.first_step;
    struct replay_search rest = {
        MAX(search->from, first), MAX(search->to, first),  ANY_THREAD, .memory = {search->start, search->end},
        .reads = search->reads,   .writes = search->writes};
    bool is_forward = rest.to > rest.from;
    for (unsigned looked = 0; rest.from != rest.to && search->start < search->end; looked++) {
        step_id step = rest.from - !is_forward;
        if (history->work.has_failed || (looked >= NEAR && !find_candidate(history, rest, &step)))
            return false;
        if (find_in_step(history, step, search, report))
            return true;
        rest.from = step + is_forward;
    }
    return false;
}
