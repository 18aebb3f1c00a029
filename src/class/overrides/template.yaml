# Your own decisions about this class. cugrade reads this file each time it grades, and never
# writes to it again. Remove the `#` from the lines that you need, then grade again.
format: 1

# late:
#   percent_per_day: 10          # of the assignment's points, for each day begun
#   max_percent: 50
#   due: 2026-10-04 23:59        # not needed for Canvas, whose download only says "late"
#   timezone: America/New_York
#   grace_minutes: 15

students:
#   "40417":                     # the id on the class page, or a group's name
#     rubrics:
#       output: 30
#       style: { score: 8, comment: Name your kernels after what they compute. }
#     comment: Come to office hours about the race.
#     adjust: -5                 # added to the score
#     score: 85                  # the whole score, whatever else was found
#     extension_days: 2          # or `due`, with a time of their own
#     days_late: 3               # where the download does not say
#     files: { lab.cu: final/lab-v2.cu }
#     counts: true               # for a draft, or one of a group's several hand-ins
