# The target's share of the batch. The last variant adapts without source images.
method: mean-teacher
variants:
  a quarter: {target_share: 0.25}
  half: {target_share: 0.5}
  three quarters: {target_share: 0.75}
  all: {target_share: 1}
