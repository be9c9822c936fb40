#include "schedule/dump_race.h"

#include "base/util.h"
#include "schedule/dump_goal.h"

bool judge_race(rv_history *history, const rv_race *race, struct race_question *question,
                const char *witness_path, struct race_verdict *verdict, struct error *error)
{
    *verdict = (struct race_verdict){.evidence = "an access is in code that has no file"};
    bool has_places = true;
    for (size_t i = 0; i < 2; i++) {
        question->accesses[i] = (struct goal_frame){{"?", race->accesses[i].pc}};
        has_places &= frame_at(history, race->accesses[i].pc, &question->accesses[i]);
    }
    if (!question->command || !has_places)
        return true;
    CLEANUP(runner_close) struct trial_runner *runner = runner_open(question->command, error);
    if (!runner || !classify_race(runner, question, verdict, error))
        return false;
    struct annotator annotator = source_annotator(history);
    return !witness_path || !verdict->has_witness ||
           schedule_write(&runner->log, witness_path, &annotator, error);
}
