/* Sorting constraints into groups that share no variable, by union-find over their terms. */
#include "solver/terms/constraints.h"

term_id constraints_group(struct constraints *constraints, term_id term)
{
    for (term_id parent; (parent = knowledge_of(constraints, term)->parent) != term; term = parent)
        if (!parent)
            return 0;
    return term;
}

static bool is_grouped(void *constraints, term_id term)
{
    return knowledge_of(constraints, term)->parent;
}

static term_id unite(struct constraints *constraints, term_id a, term_id b)
{
    if (a == b || !a || !b)
        return a ?: b;
    uint32_t a_size = knowledge_of(constraints, a)->group_size,
             b_size = knowledge_of(constraints, b)->group_size;
    term_id root = a_size > b_size ? a : b;
    knowledge_edit(constraints, a ^ b ^ root)->parent = root;
    knowledge_edit(constraints, root)->group_size = a_size + b_size + 1;
    return root;
}

static void join_cone(struct constraints *constraints, term_id id)
{
    struct reasoner *reasoner = constraints->reasoner;
    struct terms *terms = &reasoner->terms;
    cone_begin(terms, &reasoner->cone);
    cone_add(terms, &reasoner->cone, id, is_grouped, constraints);
    array_for_each (member, &reasoner->cone) {
        const struct term *term = term_at(terms, *member);
        term_id root = 0;
        for (size_t i = 0; i < term_child_count(term); i++)
            if (term_child(terms, term, i))
                root = unite(constraints, root, constraints_group(constraints, term_child(terms, term, i)));
        knowledge_edit(constraints, *member)->parent = root ?: *member;
    }
}

/* From the sets of values of single bytes alone, since other knowledge may rest on the very constraint. */
static struct bits settled_bits(struct constraints *constraints, term_id id, unsigned depth)
{
    const struct term *term = term_at(&constraints->reasoner->terms, id);
    uint64_t low, high;
    if (term->byte) {
        constraints_range(constraints, term_value(id), &low, &high);
        return low == high ? bits_constant(low) : term->bits;
    }
    bool is_logic = (term->operation >= OP_AND && term->operation <= OP_EQUAL) ||
                    term->operation == OP_COPY || term->operation == OP_ADD;
    if (!is_logic || term->depth > depth || term->mark == constraints->reasoner->terms.mark)
        return term->bits;
    term_at(&constraints->reasoner->terms, id)->mark = constraints->reasoner->terms.mark;
    struct bits values[4] = {term->bits};
    for (unsigned i = 0; i < 3; i++)
        values[i + 1] = term->operands[i] ? settled_bits(constraints, term->operands[i], depth)
                                          : bits_constant(term->numbers[i]);
    return operation_deduce(term->operation, term->width, values) ? values[0] : term->bits;
}

/* That some byte of a vector matches ties all its bytes together, and says nothing once it is known which. */
void group_new_constraints(struct constraints *constraints)
{
    enum {
        DEEPEST = 128
    };
    size_t kept = constraints->settled_count;
    for (size_t i = kept; i < constraints->list.count; i++) {
        struct constraint constraint = constraints->list.items[i];
        cone_begin(&constraints->reasoner->terms, &constraints->reasoner->cone);
        struct bits bits = settled_bits(constraints, constraint.term, DEEPEST);
        if (bits_complete(bits) && bits.value == constraint.number)
            continue;
        join_cone(constraints, constraint.term);
        constraints->list.items[kept++] = constraint;
    }
    constraints->list.count = kept;
}
