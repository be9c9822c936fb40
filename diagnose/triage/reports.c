/* Reading the output of `reverse explain --json`, as a batch engine may have joined it. */
#include <jansson.h>

#include "base/error.h"
#include "base/util.h"
#include "diagnose/triage/triage.h"

enum {
    LARGEST_REPORT = 64 << 20
};

/* White space, and the mark with which Windows begins a file. */
static const char blanks[] = " \t\r\n\xef\xbb\xbf";

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static bool add_report(struct triage *triage, const json_t *report, const char *path)
{
    struct triaged triaged = {text_of(report, "dump")[0] ? text_of(report, "dump") : path,
                              text_of(report, "bucket"), text_of(report, "kind")};
    if (!triaged.bucket[0] || !triaged.kind[0])
        return triage_add_unexplained(
            triage, path, "this JSON has no bucket and kind, so it is not from 'reverse explain --json'");
    const json_t *culprit = json_array_get(json_object_get(report, "culprits"), 0);
    if (!json_is_object(culprit))
        return triage_add(triage, &triaged);
    AUTO_FREE char *json = json_dumps(culprit, JSON_COMPACT);
    triaged.culprit = text_of(culprit, "text");
    triaged.is_inferred = json_is_true(json_object_get(culprit, "inferred"));
    triaged.culprit_json = json;
    return json && triage_add(triage, &triaged);
}

bool triage_add_reports(struct triage *triage, const char *text, const char *path)
{
    const char *end = text + strlen(text);
    for (const char *at = text; *(at += strspn(at, blanks));) {
        json_error_t error;
        json_auto_t *report = json_loadb(at, MIN(end - at, LARGEST_REPORT), JSON_DISABLE_EOF_CHECK, &error);
        struct error cause;
        if (!report)
            error_set(&cause, "the report at byte %td is not valid JSON: %s", at - text, error.text);
        if (!(report ? add_report(triage, report, path)
                     : triage_add_unexplained(triage, path, cause.message)))
            return false;
        /* A batch engine may have cut one report short. The next begins a line. */
        at = report ? at + error.position : strstr(at, "\n{") ?: end;
    }
    return true;
}
