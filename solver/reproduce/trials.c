#include "solver/reproduce/trials.h"

#include <limits.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/util.h"
#include "solver/reproduce/remnants.h"
#include "solver/terms/term.h"

enum {
    MOST_FILES = 32,
    MOST_RUNS = 400,
    MOST_SECONDS = 30,
};

struct trials {
    struct inputs *inputs;
    const char *folder;
    const struct solver_options *options;
    struct reproduction *result;
    double deadline;
    byte_array contents;
    unsigned runs;
};

static bool may_go_on(const struct trials *trials)
{
    return trials->runs < MOST_RUNS && read_seconds() < trials->deadline;
}

/* False if it is known already. */
static bool add_missing(struct trials *trials, const char *path)
{
    array_for_each (input, &trials->inputs->list)
        if (input->path && strcmp(input->path, path) == 0)
            return false;
    return *path && trials->inputs->list.count < MOST_FILES &&
           inputs_add(trials->inputs, path[strlen(path) - 1] == '/' ? INPUT_FOLDER : INPUT_FILE, path);
}

static bool fill_inputs(struct trials *trials)
{
    array_for_each (input, &trials->inputs->list) {
        input->bytes.count = 0;
        if (!array_append(&input->bytes, trials->contents.items, trials->contents.count))
            return false;
    }
    return true;
}

/* Which input the bytes belong to is not known, so each gets them. A run shows which files there are. */
static bool fails_with_contents(struct trials *trials)
{
    char missing[PATH_MAX];
    do {
        struct error ignored;
        trials->runs++;
        missing[0] = '\0';
        if (fill_inputs(trials) &&
            write_inputs(trials->inputs, trials->folder, NULL, &trials->result->written, &ignored) &&
            trials->options->trial.run(trials->options->trial.context, trials->result, missing))
            return true;
        remove_inputs(trials->folder);
    } while (add_missing(trials, missing) && may_go_on(trials));
    return false;
}

static bool add_strings(struct inputs *inputs, const struct launch *launch)
{
    for (size_t i = 0; i < launch->strings.count; i++)
        if (!strings_add(i < launch->argument_count ? &inputs->arguments : &inputs->environment,
                         launch->strings.items[i].known))
            return false;
    return true;
}

static bool is_new(struct map *seen, const byte_array *bytes)
{
    uint64_t hash = bytes->count;
    array_for_each (byte, bytes)
        hash = mix_hash(hash, *byte);
    return !map_get(seen, hash) && map_put(seen, hash, 1);
}

bool try_remnants(struct dump *dump, struct launch *launch, struct inputs *inputs, const char *folder,
                  const struct solver_options *options, struct reproduction *result)
{
    struct trials trials = {inputs, folder, options, result,
                            read_seconds() + MIN(options->budget.seconds / 2, MOST_SECONDS)};
    CLEANUP(map_free) struct map seen = {0};
    remnant_list remnants = {0};
    bool is_ready = launch_reveal(launch, dump) && add_strings(inputs, launch) &&
                    inputs_add(inputs, INPUT_STDIN, NULL) &&
                    find_remnants(dump, launch->stack_pointer, &remnants);
    bool has_failed = is_ready && fails_with_contents(&trials);
    for (size_t i = 0; is_ready && !has_failed && i < remnants.count && may_go_on(&trials); i++) {
        const struct remnant *remnant = &remnants.items[i];
        trials.contents.count = 0;
        if (array_reserve(&trials.contents, remnant->size))
            trials.contents.count = dump_read(dump, remnant->address, trials.contents.items, remnant->size);
        has_failed = is_new(&seen, &trials.contents) && fails_with_contents(&trials);
    }
    array_free(&remnants);
    array_free(&trials.contents);
    return has_failed;
}
