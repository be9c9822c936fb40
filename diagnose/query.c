#include "diagnose/query.h"

#include "dataflow/graph/operation.h"
#include "diagnose/calls.h"

void query_free(struct query_context *query)
{
    calls_free(TAKE(query->calls));
    callees_free(TAKE(query->callees));
}

struct partial_value partial_resting_on(struct partial_value partial, struct partial_value ground)
{
    if (!partial_is_exact(ground)) {
        partial.exact = 0;
        partial.assumption = partial.assumption ?: ground.assumption;
    }
    return partial;
}

static struct bits result_of(unsigned operation, unsigned width, struct bits a, struct bits b, struct bits c)
{
    struct bits values[] = {{0, ~low_bits(width)}, a, b, c};
    return operation_deduce(operation, width, values) ? values[0] : (struct bits){0};
}

struct partial_value partial_apply(unsigned operation, unsigned width, struct partial_value a,
                                   struct partial_value b, struct partial_value c)
{
#define PART(partial, mask)                                                                                  \
    (struct bits)                                                                                            \
    {                                                                                                        \
        (partial).value &(partial).mask, (partial).mask                                                      \
    }
    struct bits known = result_of(operation, width, PART(a, known), PART(b, known), PART(c, known));
    struct bits exact = result_of(operation, width, PART(a, exact), PART(b, exact), PART(c, exact));
#undef PART
    return (struct partial_value){known.value, known.known, exact.known & known.known,
                           a.assumption ?: b.assumption ?: c.assumption};
}

struct partial_value partial_plus(struct partial_value partial, uint64_t number)
{
    return partial_apply(OP_ADD, 64, partial, partial_of(number), partial_of(0));
}

struct partial_value query_trusted(const struct query_context *query, struct partial_value partial)
{
    return query->exact_only
               ? (struct partial_value){partial.value & partial.exact, partial.exact, partial.exact}
               : partial;
}

struct partial_value query_register(const struct query_context *query, uint32_t thread, unsigned reg,
                                    step_id step)
{
    return query_trusted(query, history_register(query->history, thread, reg, step));
}

struct partial_value query_memory(const struct query_context *query, step_id step,
                                  struct partial_value address, unsigned size)
{
    uint64_t outside = ~low_bits(8 * size);
    struct partial_value value = {0};
    if (partial_is_whole(address))
        value = partial_resting_on(history_memory(query->history, step, address.value, size), address);
    value.known |= outside;
    value.exact |= outside;
    return query_trusted(query, value);
}

bool query_string(const struct query_context *query, step_id step, struct partial_value address, char *text,
                  size_t size, bool *is_exact)
{
    *is_exact = true;
    for (size_t length = 0;; length++) {
        struct partial_value byte = query_memory(query, step, partial_plus(address, length), 1);
        text[length] = '\0';
        if (!partial_is_whole(byte) || (byte.value && length + 1 == size))
            return false;
        *is_exact &= partial_is_exact(byte);
        if (!(text[length] = byte.value))
            return true;
    }
}

bool query_sees_start(const struct query_context *query)
{
    bool has_start = false;
    array_for_each (thread, &query_timeline(query)->threads) {
        if (!thread->path.from_thread_start)
            return false;
        has_start |= thread->path.from_process_start;
    }
    return has_start && !query_first_step(query);
}
