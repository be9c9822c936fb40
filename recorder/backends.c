#include <string.h>

#include "recorder/recorder.h"

const struct backend *const recorder_backends[] = {&pt_backend, &translate_backend, &step_backend, NULL};

const struct backend *preferred_backend(const struct record_options *options)
{
    struct error error;
    if (!options->attach_pid)
        return &translate_backend;
    return !records_values(options) && pt_backend.probe(&error) ? &pt_backend : &step_backend;
}

const struct backend *choose_backend(const char *name, const struct record_options *options)
{
    for (const struct backend *const *backend = recorder_backends; *backend; backend++)
        if (strcmp((*backend)->name, name) == 0)
            return *backend;
    return preferred_backend(options);
}
