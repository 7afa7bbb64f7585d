# How student and teacher start. Without a burn-in, adaptation gets its steps too.
method: mean-teacher
variants:
  none: {burn_in_kind: none}
  fixed: {burn_in_kind: fixed}
  robust: {burn_in_kind: robust}
