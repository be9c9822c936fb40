/* Walks a dump's recorded path backwards as the search would, from the core alone, and prints each step at
 * which the search could lose it: "POSITION missing|open|refuted|conflict PLACE". */
#include <stdio.h>

#include "history/history.h"
#include "synthesis/predecessors.h"

static void tell(struct history *history, long position, const char *what, uint64_t address)
{
    struct location location = symbols_locate_function(history->symbols, address);
    printf("%ld %s %s+%#lx\n", position, what, location.function ?: "?", address - location.function_start);
}

static const struct move *move_to(const struct moves *moves, uint64_t address)
{
    array_for_each (move, &moves->list)
        if (move->vertex->address == address)
            return move;
    return NULL;
}

/* Returns how many steps it followed. */
static long follow(struct history *history, struct walker *walker, struct standpoint *at, long most)
{
    const struct timeline *timeline = &history->timeline;
    const struct thread *thread = &timeline->threads.items[0];
    struct network *network = &at->state.network;
    const struct lifted *unfinished = thread->next_site->lifted;
    if (unfinished && thread->path.in_system_call)
        backward_undo(&at->state, unfinished, NULL);
    struct moves moves = {0};
    long count = 0;
    for (size_t index = thread->step_count; index-- && count < most && !network->is_refuted; count++) {
        const struct site *site = thread_site(timeline, thread, index);
        find_moves(walker, at, &moves);
        const struct move *move = move_to(&moves, site->address);
        struct move forced = {code_vertex(walker->code, site->address)};
        if (!move)
            tell(history, -count - 1, moves.is_open ? "open" : "missing", site->address);
        if (!site->lifted || !forced.vertex)
            break;
        take_move(walker->code, at, move ?: &forced);
        if (moves.list.count > 1 || site->lifted->flow != CONTROL_NEXT)
            backward_settle(&at->state);
        if (network->is_refuted || network->conflicts)
            tell(history, -count - 1, network->is_refuted ? "refuted" : "conflict", site->address);
        network->conflicts = 0;
    }
    array_free(&moves.list);
    return count;
}

int main(int argc, char **argv)
{
    static struct standpoint at;
    struct error error = {"usage: follow_path DUMP STEPS"};
    struct code code = {0};
    struct history *history = argc == 3 ? history_open(argv[1], &(struct history_options){0}, &error) : NULL;
    if (!history || !code_open(&code, history->dump, history->symbols, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const struct thread *thread = &history->timeline.threads.items[0];
    struct origin_state origin = origin_of(&history->core, thread->core);
    struct walker walker = {&code};
    standpoint_start(&at, &code, &origin);
    at.address = thread->path.next_address;
    printf("%ld followed\n", follow(history, &walker, &at, strtol(argv[2], NULL, 10)));
    walker_free(&walker);
    code_close(&code);
    history_close(history);
    return 0;
}
