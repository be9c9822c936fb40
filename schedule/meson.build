schedule_sources = files(
  'choosing.c',
  'classify.c',
  'dump_goal.c',
  'dump_race.c',
  'engine.c',
  'goal.c',
  'inputs.c',
  'meeting.c',
  'parse.c',
  'playback.c',
  'points.c',
  'reproduce.c',
  'schedule.c',
  'search.c',
  'sharing.c',
  'spin.c',
  'trial.c',
  'trial_runner.c',
  'turns.c',
  'waits.c',
)

schedule_needs = [libreverse_dep, recorder_dep]
schedule_dep = declare_dependency(
  dependencies: schedule_needs,
  link_with: static_library('schedule', schedule_sources, dependencies: schedule_needs),
)
