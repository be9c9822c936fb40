#include "solver/reproduce/trials.h"

#include <limits.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/util.h"
#include "solver/reproduce/made_up.h"
#include "solver/reproduce/remnants.h"
#include "solver/terms/term.h"

enum {
    MOST_FILES = 32,
    MOST_RUNS = 3000,
    MOST_CANDIDATES = 400,
    FEW_CANDIDATES = 60, /* for some inputs, while others stay as they are */
    MOST_BYTES = 1 << 27,
    MIXES = 300,
    FEW_ROUNDS = 120,
    MOST_MENDED = 16,
    LONGEST_COMMAND = 40,
    PROSE_BYTES = 1 << 15,
    SHORTEST_MADE_UP = 16,
    LARGEST_MADE_UP = 1 << 16, /* or up to twice that */
    /* Among the candidates. */
    PLACE_OF_LINES = 3,
    PLACE_OF_PROSE = 5,
};

struct trials {
    struct inputs *inputs;
    struct trial_setting setting;
    bool (*fill)(struct trials *trials, size_t number, byte_array *bytes);
    double deadline;
    ARRAY(byte_array) candidates; /* the first is empty */
    size_t of_stdin;              /* or 0 */
    size_t chosen[MOST_FILES];    /* for each input */
    size_t likely[MOST_FILES];    /* likewise: one with which the program looked for another file, or 0 */
    /* Short lines that may be commands. The first so many bytes are of lines that were read last. */
    byte_array commands;
    size_t last_commands;
    size_t first_count;  /* of the inputs after the first guess */
    size_t solved_count; /* of the first inputs */
    unsigned runs, round, scripts;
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

static bool fill_as_chosen(struct trials *trials, size_t number, byte_array *bytes)
{
    const byte_array *chosen = &trials->candidates.items[trials->chosen[number]];
    bytes->count = 0;
    return array_append(bytes, chosen->items, chosen->count);
}

static bool fill_inputs(struct trials *trials)
{
    array_for_each (input, &trials->inputs->list)
        if (input->kind <= INPUT_FILE &&
            !trials->fill(trials, input - trials->inputs->list.items, &input->bytes))
            return false;
    return true;
}

/* A run shows which files there are. */
static bool fails_as_chosen(struct trials *trials)
{
    const struct trial_setting *setting = &trials->setting;
    const struct solver_options *options = setting->options;
    char missing[PATH_MAX];
    /* Wrong guesses name files of their own. */
    if (trials->first_count && trials->inputs->list.count > trials->first_count + MOST_FILES / 2)
        inputs_keep_first(trials->inputs, trials->first_count);
    do {
        struct error ignored;
        trials->runs++;
        missing[0] = '\0';
        if (fill_inputs(trials) &&
            write_inputs(trials->inputs, setting->folder, options->socket_library, &setting->result->written,
                         &ignored) &&
            options->trial.run(options->trial.context, setting->result, missing))
            return true;
        remove_inputs(setting->folder);
    } while (add_missing(trials, missing) && may_go_on(trials));
    trials->first_count = trials->first_count ?: trials->inputs->list.count;
    return false;
}

/* Which input a candidate belongs to is not known, so each from `first` on gets it. One that makes the
 * program look for another file is likely to be right, and stays while that file is tried by itself. */
static bool vary(struct trials *trials, size_t first, size_t most)
{
    for (size_t candidate = 0; candidate < MIN(most, trials->candidates.count) && may_go_on(trials);
         candidate++) {
        size_t known = trials->inputs->list.count;
        for (size_t i = first; i < MOST_FILES; i++)
            trials->chosen[i] = candidate;
        if (fails_as_chosen(trials))
            return true;
        bool is_likely = candidate && trials->inputs->list.count > known;
        for (size_t i = first; is_likely && i < known; i++)
            trials->likely[i] = candidate;
        if (is_likely && vary(trials, known, FEW_CANDIDATES))
            return true;
        if (first >= trials->inputs->list.count)
            break;
    }
    return false;
}

/* Gives each input a candidate of its own, from ever more of the likeliest. */
static bool mix(struct trials *trials)
{
    for (uint64_t round = 0; round < MIXES && trials->inputs->list.count > 1 && may_go_on(trials); round++) {
        for (size_t i = 0; i < MOST_FILES; i++)
            trials->chosen[i] =
                (mix_hash(mix_hash(1, round), i) >> 32) % MIN(4 + round / 16, trials->candidates.count);
        trials->chosen[0] = trials->of_stdin ?: trials->chosen[0];
        if (fails_as_chosen(trials))
            return true;
    }
    return false;
}

static bool add_made_up(byte_array *bytes, uint64_t seed)
{
    size_t least = LARGEST_MADE_UP >> (seed >> 32) % 9;
    return make_up_text(bytes, least + (seed >> 40) % least, seed);
}

/* What is likely to be right mostly stays. */
static bool fill_at_random(struct trials *trials, size_t number, byte_array *bytes)
{
    uint64_t seed = mix_hash(mix_hash(1, trials->round), number), kind = (seed >> 56) % 8;
    size_t likely = number ? trials->likely[number] : trials->of_stdin ?: trials->likely[0];
    bool stays = likely && (seed >> 52) % 8;
    trials->chosen[number] =
        stays ? likely : (seed >> 16) % MIN(8 + trials->round / 32, trials->candidates.count);
    if (stays || !kind)
        return fill_as_chosen(trials, number, bytes);
    bytes->count = 0;
    return kind < 4 ? make_up_from_lines(bytes, &trials->candidates.items[trials->chosen[number]], seed)
                    : add_made_up(bytes, seed);
}

/* A program that reads its commands unbuffered has only the last of them, and often works on other data. */
static bool fill_with_commands(struct trials *trials, size_t number, byte_array *bytes)
{
    uint64_t seed = mix_hash(mix_hash(2, trials->round), number);
    bytes->count = 0;
    return !number      ? make_up_commands(bytes, &trials->commands, trials->last_commands, trials->scripts)
           : seed >> 63 ? add_made_up(bytes, seed)
                        : make_up_text(bytes, PROSE_BYTES, 0);
}

static bool fill_the_rest(struct trials *trials, size_t number, byte_array *bytes)
{
    uint64_t seed = mix_hash(mix_hash(1, trials->round), number);
    size_t size = bytes->count;
    if (number >= trials->solved_count) {
        bytes->count = 0;
        return trials->round ? add_made_up(bytes, seed) : make_up_text(bytes, PROSE_BYTES, 0);
    }
    bytes->count = trials->round ? trials->inputs->list.items[number].solved_size : size;
    bool fits = make_up_text(bytes, size - bytes->count, trials->round > 1 ? seed : 0);
    bytes->count = size;
    return fits;
}

static bool run_rounds(struct trials *trials, unsigned most)
{
    for (; trials->round < most && may_go_on(trials); trials->round++)
        if (fails_as_chosen(trials))
            return true;
    return false;
}

/* So that one way of guessing cannot take the time of the others. */
static void allow_share(struct trials *trials, double end, unsigned parts)
{
    trials->deadline = read_seconds() + (end - read_seconds()) / parts;
}

/* The two ways share the time, since a program may be far slower with one. */
static bool guess_in_turn(struct trials *trials, unsigned most_rounds)
{
    double seconds[2] = {0};
    for (; trials->round < most_rounds && may_go_on(trials); trials->round++) {
        bool takes_commands = !trials->of_stdin && seconds[true] < seconds[false];
        double start = read_seconds();
        trials->fill = takes_commands ? fill_with_commands : fill_at_random;
        if (fails_as_chosen(trials))
            return true;
        trials->scripts += takes_commands;
        seconds[takes_commands] += read_seconds() - start;
    }
    return false;
}

static bool run_trials(struct trials *trials, bool varies)
{
    double end = trials->deadline;
    size_t first_candidates = varies ? PLACE_OF_PROSE : FEW_CANDIDATES;
    trials->chosen[0] = trials->of_stdin;
    allow_share(trials, end, varies ? 6 : 3);
    if ((trials->of_stdin && vary(trials, 1, first_candidates)) || vary(trials, 0, first_candidates))
        return true;
    allow_share(trials, end, 3);
    if (!varies && mix(trials))
        return true;
    allow_share(trials, end, varies ? 1 : 2);
    trials->round = varies ? FEW_ROUNDS : 0;
    if (guess_in_turn(trials, varies ? MOST_RUNS : FEW_ROUNDS))
        return true;
    allow_share(trials, end, 1);
    trials->fill = fill_as_chosen;
    trials->chosen[0] = trials->of_stdin;
    return trials->candidates.count > FEW_CANDIDATES && vary(trials, !!trials->of_stdin, MOST_CANDIDATES);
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

/* Puts it among the likeliest, and takes it over even after a failure. */
static bool add_early(struct trials *trials, byte_array *bytes, size_t place)
{
    if (!array_push(&trials->candidates, *bytes)) {
        array_free(bytes);
        return false;
    }
    place = MIN(MAX(place, trials->of_stdin + 1), trials->candidates.count - 1);
    memmove(trials->candidates.items + place + 1, trials->candidates.items + place,
            (trials->candidates.count - 1 - place) * sizeof *bytes);
    trials->candidates.items[place] = *bytes;
    return true;
}

/* A program that keeps each line apart leaves only this. */
static bool add_lines(struct trials *trials, struct dump *dump, remnant_list *remnants)
{
    byte_array lines = {0};
    bool fits = true;
    array_for_each (remnant, remnants)
        remnant->rank = remnant->address;
    array_sort(remnants, compare_leading_numbers);
    uint64_t end = 0;
    array_for_each (remnant, remnants) {
        if (remnant->address >= end && remnant->size < LONGEST_LINE) {
            fits = fits && read_remnant(dump, remnant, &lines) && array_push(&lines, '\n');
            end = remnant->address + remnant->size;
        }
    }
    return add_early(trials, &lines, PLACE_OF_LINES) && fits;
}

static bool add_commands(struct trials *trials, struct dump *dump, const remnant_list *remnants, bool last)
{
    CLEANUP(map_free) struct map seen = {0};
    byte_array *commands = &trials->commands;
    array_for_each (remnant, remnants) {
        size_t start = commands->count;
        if (remnant->is_line != last || (!last && (remnant->size > LONGEST_COMMAND || remnant->address % 8)))
            continue;
        if (!read_remnant(dump, remnant, commands) ||
            (commands->count > start && array_last(commands) != '\n' && !array_push(commands, '\n')))
            return false;
        if (!is_new(&seen, &(byte_array){commands->items + start, commands->count - start}))
            commands->count = start;
    }
    trials->last_commands = last ? commands->count : trials->last_commands;
    return true;
}

static bool add_prose(struct trials *trials)
{
    byte_array text = {0};
    bool fits = make_up_text(&text, PROSE_BYTES, 0);
    return add_early(trials, &text, PLACE_OF_PROSE) && fits;
}

static bool add_mended(struct trials *trials)
{
    byte_array list = {0};
    bool fits = mend_list(&array_last(&trials->candidates), &list);
    if (!fits || !list.count || !(fits = array_push(&trials->candidates, list)))
        array_free(&list);
    return fits;
}

static bool find_candidates(struct trials *trials, struct dump *dump, uint64_t first_stack_pointer)
{
    CLEANUP(map_free) struct map seen = {0};
    remnant_list remnants = {0};
    uint64_t size = 0;
    bool fits =
        find_remnants(dump, first_stack_pointer, &remnants) && array_extend_to(&trials->candidates, 1);
    for (size_t i = 0;
         fits && i < remnants.count && trials->candidates.count < MOST_CANDIDATES && size < MOST_BYTES; i++) {
        byte_array bytes = {0};
        bool is_stdin = remnants.items[i].is_stdin;
        fits = read_remnant(dump, &remnants.items[i], &bytes);
        size += bytes.count;
        if (!fits || !(is_new(&seen, &bytes) || is_stdin) || !(fits = array_push(&trials->candidates, bytes)))
            array_free(&bytes);
        else if (is_stdin)
            trials->of_stdin = trials->candidates.count - 1;
        else if (trials->candidates.count < MOST_MENDED)
            fits = add_mended(trials);
    }
    fits = fits && add_commands(trials, dump, &remnants, true) &&
           add_commands(trials, dump, &remnants, false) && add_lines(trials, dump, &remnants) &&
           add_prose(trials);
    array_free(&remnants);
    return fits;
}

bool try_remnants(struct dump *dump, struct launch *launch, struct inputs *inputs, bool varies,
                  struct trial_setting setting)
{
    struct trials trials = {inputs, setting, fill_as_chosen, read_seconds() + setting.seconds};
    bool has_failed = launch_reveal(launch, dump) && add_strings(inputs, launch) &&
                      inputs_add(inputs, INPUT_STDIN, NULL) &&
                      find_candidates(&trials, dump, launch->stack_pointer) && run_trials(&trials, varies);
    array_for_each (candidate, &trials.candidates)
        array_free(candidate);
    array_free(&trials.candidates);
    array_free(&trials.commands);
    return has_failed;
}

bool try_beginning(struct inputs *inputs, unsigned ways, struct trial_setting setting)
{
    struct trials trials = {inputs, setting, fill_the_rest, read_seconds() + setting.seconds,
                            .solved_count = inputs->list.count};
    if (run_rounds(&trials, 1))
        return true;
    bool is_open = inputs->list.count > trials.solved_count;
    array_for_each (input, &inputs->list)
        is_open |= input->bytes.count > input->solved_size + SHORTEST_MADE_UP;
    return is_open && run_rounds(&trials, ways);
}
