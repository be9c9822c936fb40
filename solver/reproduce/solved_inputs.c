/* The inputs of a state that has been solved. */
#include <limits.h>

#include "solver/executor/state.h"
#include "solver/reproduce/inputs.h"

static uint64_t solved(struct state *state, struct value value)
{
    return constraints_evaluate(&state->constraints, value);
}

static uint8_t solved_byte(struct state *state, uint32_t source, uint64_t index)
{
    return solved(state, term_input_byte(terms_of(state), source, index));
}

static bool is_constrained(struct state *state, uint32_t source, uint64_t index)
{
    const struct knowledge *known =
        knowledge_of(&state->constraints, term_input_byte(terms_of(state), source, index).term);
    return known->parent || memcmp(&known->excluded, &(struct byte_set){0}, sizeof known->excluded) != 0;
}

/* `input` may be NULL, for lack of memory. */
static bool fill(struct input *input, struct state *state, uint32_t source)
{
    const struct kernel *kernel = &state->kernel;
    array_for_each (reading, &kernel->readings) {
        if (!input || kernel->channels.items[reading->channel].source != source)
            continue;
        uint64_t offset = MIN(solved(state, reading->offset), LARGEST_INPUT);
        uint64_t length = MIN(solved(state, reading->length), LARGEST_INPUT);
        uint8_t *bytes = input_reach(input, length || !reading->source ? offset : 0, length);
        if (!bytes || (input->kind == INPUT_SOCKET && length && !array_push(&input->read_sizes, length)))
            return false;
        for (uint64_t i = 0; i < length; i++) {
            bytes[i] = solved_byte(state, reading->source, reading->first + i);
            if (is_constrained(state, reading->source, reading->first + i))
                input->solved_size = MAX(input->solved_size, offset + i + 1);
        }
    }
    return input;
}

static bool add_file(struct inputs *inputs, struct state *state, const struct channel *channel)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < channel->path_length; i++)
        path[i] = (char)solved(state, state->kernel.text.items[channel->path + i]);
    path[channel->path_length] = '\0';
    array_for_each (input, &inputs->list)
        if (input->path && strcmp(input->path, path) == 0)
            return true;
    if (channel->is_folder || channel->is_written)
        return inputs_add(inputs, channel->is_folder ? INPUT_FOLDER : INPUT_OUTPUT, path);
    return fill(inputs_add(inputs, INPUT_FILE, path), state, channel->source);
}

static bool add_channel(struct inputs *inputs, struct state *state, const struct channel *channel)
{
    const struct kernel *kernel = &state->kernel;
    if (solved(state, channel->failure))
        return true;
    if (channel->kind == CHANNEL_FILE && channel->path_length)
        return add_file(inputs, state, channel);
    bool was_read = channel->is_accepted;
    array_for_each (reading, &kernel->readings)
        was_read |= &kernel->channels.items[reading->channel] == channel;
    return channel->kind != CHANNEL_SOCKET || !was_read ||
           fill(inputs_add(inputs, INPUT_SOCKET, NULL), state, channel->source);
}

static bool add_string(struct inputs *inputs, struct state *state, size_t index)
{
    const struct launch *launch = state->world->launch;
    const struct launch_string *string = &launch->strings.items[index];
    AUTO_FREE char *text = calloc(string->length + 1, 1);
    for (size_t i = 0, known = strlen(string->known); text && i < string->length; i++)
        text[i] = i < known ? string->known[i] : (char)solved_byte(state, SOURCE_INPUT + index, i);
    return text &&
           strings_add(index < launch->argument_count ? &inputs->arguments : &inputs->environment, text);
}

bool inputs_of_state(struct inputs *inputs, struct state *state, struct error *error)
{
    struct world *world = state->world;
    inputs->has_fixed_addresses = launch_has_fixed_addresses(world->launch);
    array_for_each (module, &world->launch->modules) {
        const struct installed *file = module->path[0] == '/' ? world_module(world, module, error) : NULL;
        if (!strings_add(&inputs->binaries, (file ? file->elf.path : NULL) ?: module->path))
            return FAIL_NO_MEMORY(error);
    }
    bool is_added =
        fill(inputs_add(inputs, INPUT_STDIN, NULL), state, state->kernel.channels.items[0].source);
    array_for_each (channel, &state->kernel.channels)
        is_added = is_added && add_channel(inputs, state, channel);
    for (size_t i = 0; i < state->world->launch->strings.count; i++)
        is_added = is_added && add_string(inputs, state, i);
    return is_added || FAIL_NO_MEMORY(error);
}
