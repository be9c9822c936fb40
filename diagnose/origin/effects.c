#include "diagnose/origin/effects.h"

#include "dataflow/graph/operation.h"

struct datum register_datum(const struct query_context *query, uint32_t thread, step_id step, unsigned reg,
                            uint64_t mask)
{
    return (struct datum){thread, step,         false,
                          reg,    .mask = mask, .value = query_register(query, thread, reg, step)};
}

struct datum memory_datum(const struct query_context *query, uint32_t thread, step_id step,
                          struct partial_value address, unsigned size)
{
    return (struct datum){
        thread, step, true, 0, address, low_bits(8 * size), query_memory(query, step, address, size)};
}

struct partial_value datum_bits(const struct datum *datum)
{
    struct partial_value masked =
        partial_apply(OP_AND, 64, datum->value, partial_of(datum->mask), partial_of(0));
    return partial_apply(OP_SHR, 64, masked, partial_of(datum->mask ? __builtin_ctzll(datum->mask) : 0),
                         partial_of(0));
}

struct partial_value effects_value(const struct effects *effects, slot source)
{
    if (source >= SLOT_CONSTANT)
        return partial_of(effects->lifted->meaning.constants[source - SLOT_CONSTANT]);
    if (source >= FIRST_TEMPORARY)
        return effects->temporaries[source - FIRST_TEMPORARY];
    if (source == NO_SLOT || source == SLOT_ITERATIONS_LEFT)
        return partial_of(0);
    if (source < R_COUNT)
        return query_register(effects->query, effects->thread, source, effects->step);
    if (source != SLOT_DIRECTION)
        return (struct partial_value){0};
    struct partial_value flags = query_register(effects->query, effects->thread, R_RFLAGS, effects->step);
    return partial_apply(OP_EXTRACT, 64, flags, partial_of(FLAG_DIRECTION), partial_of(0));
}

struct partial_value effects_address(const struct effects *effects, const struct uop *uop)
{
    return effects->addresses[uop->result - FIRST_TEMPORARY];
}

static struct partial_value condition_of(const struct effects *effects, unsigned condition)
{
    struct partial_value flags = query_register(effects->query, effects->thread, R_RFLAGS, effects->step);
    uint64_t mask = flags_of_condition(condition), set = flags.value & mask;
    bool holds = condition < IF_LESS ? set : set & FLAG_ZERO || !(set & FLAG_SIGN) != !(set & FLAG_OVERFLOW);
    return (struct partial_value){partial_has(flags, mask) && holds != (condition & 1),
                                  ~UINT64_C(1) | partial_has(flags, mask),
                                  ~UINT64_C(1) | ((flags.exact & mask) == mask), flags.assumption};
}

/* The analysis may know an access whose registers it does not know. Plain ones come in the micro-ops' order.
 */
static bool report_of(const struct effects *effects, bool writes, size_t ordinal,
                      struct access_report *report)
{
    for (size_t i = 0;
         effects->is_complete && history_access(effects->query->history, effects->step, i, report); i++)
        if (report->writes == writes && !ordinal--)
            return true;
    return false;
}

static void run_access(struct effects *effects, const struct uop *uop, size_t ordinals[2])
{
    struct query_context *query = effects->query;
    struct partial_value *address = &effects->addresses[uop->result - FIRST_TEMPORARY];
    struct partial_value *result = &effects->temporaries[uop->result - FIRST_TEMPORARY];
    *address = partial_plus(effects_value(effects, uop->a), uop->displacement);
    struct access_report report;
    bool is_plain = uop->kind == UOP_LOAD || uop->kind == UOP_STORE;
    bool is_reported = is_plain && report_of(effects, uop_stores(uop), ordinals[uop_stores(uop)]++, &report);
    if (is_reported && report.resolved && !partial_is_whole(*address))
        *address = query_trusted(
            query, (struct partial_value){report.address, UINT64_MAX, report.exact ? UINT64_MAX : 0});
    if (uop_loads(uop))
        *result = is_reported ? query_trusted(query, report.value)
                              : query_memory(query, effects->step, *address, is_plain ? uop->size : 8);
}

bool effects_of(struct query_context *query, uint32_t thread, step_index index, struct effects *effects)
{
    effects->query = query;
    effects->thread = thread;
    effects->step = query_step(query, thread, index);
    const struct site *site = query_site(query, thread, index);
    effects->is_complete = site->lifted && effects->step < query_last_step(query);
    if (!(effects->lifted = site->lifted ?: site->next->lifted))
        return false;
    size_t ordinals[2] = {0};
    for_each_uop (uop, effects->lifted) {
        struct partial_value *result = &effects->temporaries[uop->result - FIRST_TEMPORARY];
        memset(result, 0,
               (uop->kind == UOP_EVALUATE ? effects->lifted->meaning.evaluation->output_count : 1) *
                   sizeof *result);
        if (uop->kind == UOP_APPLY)
            *result = partial_apply(uop->operation, uop->size, effects_value(effects, uop->a),
                                    effects_value(effects, uop->b), effects_value(effects, uop->c));
        else if (uop->kind == UOP_CONDITION)
            *result = condition_of(effects, uop->operation);
        else
            run_access(effects, uop, ordinals);
    }
    return true;
}

struct demand {
    const struct effects *effects;
    struct sources *sources;
    unsigned budget;
};

static void add_source(struct demand *demand, struct source source)
{
    struct sources *sources = demand->sources;
    for (struct source *old = sources->items; old < sources->items + sources->count; old++) {
        if (old->load == source.load && old->datum.reg == source.datum.reg) {
            old->relation =
                old->datum.mask & source.datum.mask ? COMPUTED : MAX(old->relation, source.relation);
            old->datum.mask |= source.datum.mask;
            return;
        }
    }
    sources->is_partial |= sources->count == MAX_SOURCES;
    if (sources->count < MAX_SOURCES)
        sources->items[sources->count++] = source;
}

static void demand_slot(struct demand *demand, slot wanted, uint64_t mask, enum relation relation);

static bool is_constant(slot operand)
{
    return operand == NO_SLOT || operand >= SLOT_CONSTANT;
}

static void demand_shuffle(struct demand *demand, const struct uop *uop, uint64_t picks, uint64_t mask,
                           enum relation relation)
{
    uint64_t masks[2] = {0};
    for (unsigned shift = 0; shift < 64; shift += 8)
        if (!(picks >> shift & 0x80))
            masks[picks >> shift >> 3 & 1] |= (mask >> shift & 0xff) << 8 * (picks >> shift & 7);
    demand_slot(demand, uop->a, masks[0], relation);
    demand_slot(demand, uop->b, masks[1], relation);
}

/* A constant sets the bits of a bit-field, clears them, or leaves them. */
static void demand_bitwise(struct demand *demand, const struct uop *uop, uint64_t mask,
                           enum relation relation)
{
    uint64_t neutral = uop->operation == OP_AND ? mask : 0;
    uint64_t ones = effects_value(demand->effects, uop->b).value & mask;
    if (is_constant(uop->b) && uop->operation != OP_XOR && ones == (neutral ^ mask))
        return;
    if (!is_constant(uop->b) || ones != neutral) {
        relation = COMPUTED;
        demand->sources->is_bitwise = true;
        demand->sources->operation = uop->operation;
    }
    demand_slot(demand, uop->a, mask, relation);
    demand_slot(demand, uop->b, mask, relation);
}

/* False unless the operation, with the values that it had, only moves or offsets bits. */
static bool demand_moved(struct demand *demand, const struct uop *uop, uint64_t mask, enum relation relation)
{
    struct partial_value b = effects_value(demand->effects, uop->b),
                         c = effects_value(demand->effects, uop->c);
    uint64_t of_a = mask, of_b = 0;
    if (uop->operation == OP_SHUFFLE && partial_is_whole(c)) {
        demand_shuffle(demand, uop, c.value, mask, relation);
        return true;
    }
    if ((uop->operation == OP_AND || uop->operation == OP_OR || uop->operation == OP_XOR) &&
        is_bit_field(mask)) {
        demand_bitwise(demand, uop, mask, relation);
        return true;
    }
    if ((uop->operation == OP_BLEND || uop->operation == OP_SELECT) && partial_is_whole(c)) {
        of_a &= uop->operation == OP_BLEND ? c.value : -c.value;
        of_b = mask & ~of_a;
        demand->sources->is_chosen |= uop->operation == OP_SELECT;
    } else if (uop->operation == OP_EACH_COPY) {
        of_a = low_bits(c.value);
    } else if (uop->operation == OP_SIGN_EXTEND && is_constant(uop->b)) {
        of_a = mask & low_bits(b.value) ?: low_bits(b.value);
    } else if ((uop->operation == OP_SHL || uop->operation == OP_SHR) && is_constant(uop->b) &&
               b.value < 64 && (b.value % 8 == 0 || is_bit_field(mask))) {
        of_a = uop->operation == OP_SHL ? mask >> b.value : mask << b.value & low_bits(uop->size);
    } else if ((uop->operation == OP_ADD || uop->operation == OP_SUB) && is_constant(uop->b)) {
        bool spares_bits = is_bit_field(mask) && !(b.value << __builtin_clzll(mask));
        of_a = spares_bits ? mask : low_bits(uop->size);
        relation = MAX(relation, spares_bits ? COPIED : OFFSET);
    } else if (uop->operation != OP_COPY) {
        return false;
    }
    demand_slot(demand, uop->a, of_a, relation);
    demand_slot(demand, uop->b, of_b, relation);
    return true;
}

static const struct uop *uop_yielding(const struct lifted *lifted, slot result)
{
    const struct uop *found = NULL;
    for_each_uop (uop, lifted)
        found = uop->result <= result ? uop : found;
    return found;
}

static void demand_flags(struct demand *demand)
{
    const struct effects *effects = demand->effects;
    add_source(demand, (struct source){register_datum(effects->query, effects->thread, effects->step,
                                                      R_RFLAGS, STATUS_FLAGS),
                                       COMPUTED});
}

static void demand_uop(struct demand *demand, const struct uop *uop, uint64_t mask, enum relation relation)
{
    const struct effects *effects = demand->effects;
    if (uop_loads(uop)) {
        struct datum datum = {effects->thread,
                              effects->step,
                              true,
                              .address = effects_address(effects, uop),
                              .mask = mask & (uop->kind == UOP_LOAD ? low_bits(8 * uop->size) : UINT64_MAX),
                              .value = effects_value(effects, uop->result)};
        if (datum.mask)
            add_source(demand, (struct source){datum, relation, uop});
    } else if (uop->kind == UOP_APPLY) {
        mask &= low_bits(uop->size);
        const slot operands[] = {uop->a, uop->b, uop->c};
        if (mask && !demand_moved(demand, uop, mask, relation))
            for (size_t i = 0; i < COUNT_OF(operands); i++)
                demand_slot(demand, operands[i], low_bits(uop->size), COMPUTED);
    } else if (uop->kind == UOP_EVALUATE) {
        const struct evaluation *evaluation = effects->lifted->meaning.evaluation;
        for (size_t i = 0; i < evaluation->input_count; i++)
            demand_slot(demand, evaluation->inputs[i], UINT64_MAX, COMPUTED);
    } else if (uop->kind == UOP_CONDITION || uop->kind == UOP_PACK_FLAGS) {
        demand_flags(demand);
    } else {
        demand->sources->is_partial = true;
    }
}

static void demand_slot(struct demand *demand, slot wanted, uint64_t mask, enum relation relation)
{
    const struct effects *effects = demand->effects;
    demand->sources->is_partial |= mask && wanted >= R_X87_STATUS && wanted < R_ALL_COUNT;
    if (!mask || is_constant(wanted) || (wanted >= R_COUNT && wanted < FIRST_TEMPORARY))
        return;
    demand->sources->is_partial |= !demand->budget;
    if (!demand->budget)
        return;
    demand->budget--;
    if (wanted < R_COUNT)
        add_source(demand, (struct source){
                               register_datum(effects->query, effects->thread, effects->step, wanted, mask),
                               relation});
    else
        demand_uop(demand, uop_yielding(effects->lifted, wanted), mask, relation);
}

void effects_sources(const struct effects *effects, slot result, uint64_t mask, struct sources *sources)
{
    /* Micro-ops share operands, so the walk is bounded. */
    demand_slot(&(struct demand){effects, sources, SLOT_COUNT}, result, mask, COPIED);
}
