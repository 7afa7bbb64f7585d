"""From a request to a run folder. In the order of a run:

- `request` and `config_file` take the user's options, and `launch` starts a process for each device.
- `run` is the whole of a run in one process. It starts with `preparing`, or with `resuming`.
- `resolve` fills the `settings` in from presets (`start`, `student`), `rules` and `families`, and `schedule` or
  `budget` gives the lengths. `workable` and `effects` refuse what cannot work, or would do nothing.
- `stages` trains the `networks` on the `supply`, `selecting` judges the candidates, and `delivery` saves the models.
- `final_scores`, `conclusion` and `reporting` write the rest of the `folder`.
"""
