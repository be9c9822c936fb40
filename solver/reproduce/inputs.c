#include "solver/reproduce/inputs.h"

#include "base/util.h"

struct input *inputs_add(struct inputs *inputs, enum input_kind kind, const char *path)
{
    AUTO_FREE char *copy = path ? strdup(path) : NULL;
    if ((path && !copy) || !array_reserve(&inputs->list, 1))
        return NULL;
    inputs->list.items[inputs->list.count++] = (struct input){kind, TAKE(copy)};
    return &array_last(&inputs->list);
}

bool strings_add(string_array *strings, const char *text)
{
    AUTO_FREE char *copy = strdup(text);
    return copy && array_reserve(strings, 1) && (strings->items[strings->count++] = TAKE(copy));
}

uint8_t *input_reach(struct input *input, uint64_t offset, uint64_t size)
{
    bool fits = offset <= LARGEST_INPUT && size <= LARGEST_INPUT && array_reserve(&input->bytes, 1) &&
                array_extend_to(&input->bytes, offset + size);
    return fits ? input->bytes.items + offset : NULL;
}

static void strings_free(string_array *strings)
{
    array_for_each (text, strings)
        free(*text);
    array_free(strings);
}

void inputs_keep_first(struct inputs *inputs, size_t count)
{
    while (inputs->list.count > count) {
        struct input *input = &inputs->list.items[--inputs->list.count];
        free(input->path);
        array_free(&input->bytes);
        array_free(&input->read_sizes);
    }
}

void inputs_free(struct inputs *inputs)
{
    inputs_keep_first(inputs, 0);
    array_free(&inputs->list);
    strings_free(&inputs->arguments);
    strings_free(&inputs->environment);
    strings_free(&inputs->binaries);
    array_free(&inputs->clock);
    array_free(&inputs->random);
}
