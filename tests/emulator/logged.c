#include "tests/emulator/logged.h"

#include "recorder/translate/policy.h"

bool logged_for(const uint8_t *bytes, struct logged *logged)
{
    static struct forms forms;
    forms_init(&forms, (struct logging){LOG_LOADS});
    const struct form *form = forms_reserve(&forms, 1) ? form_of(&forms.cache, bytes, 32) : NULL;
    if (!form || form->refusal)
        return false;
    *logged = (struct logged){0};
    const struct logged_value *value = forms.values.items + form->first_value;
    for (const struct logged_value *end = value + form->value_count; value < end; value++) {
        if (value->kind == VALUE_LOADED || value->kind == VALUE_LOADED_VECTOR || value->kind == VALUE_COPIED)
            logged->loaded = value->size;
        else if (value->kind == VALUE_OVERWRITTEN)
            logged->overwritten = value->size;
        else if (value->kind == VALUE_REGISTER || value->kind == VALUE_MASK)
            logged->registers[value->reg + (value->kind == VALUE_MASK ? R_K0 : 0)] = true;
        else if (value->kind == VALUE_FLAGS)
            logged->registers[R_RFLAGS] = true;
        for (unsigned lane = 0; value->kind == VALUE_VECTOR && lane < value->size / 8; lane++)
            logged->registers[R_LANE(value->reg, lane)] = true;
        for (unsigned reg = 0; value->kind == VALUE_XSAVE && reg < R_ALL_COUNT; reg++)
            logged->registers[reg] = reg != R_RIP && reg != R_RFLAGS;
    }
    return true;
}
