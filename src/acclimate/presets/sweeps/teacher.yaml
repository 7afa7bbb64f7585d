# Who labels the target.
method: mean-teacher
variants:
  frozen: {teacher: frozen}
  student: {teacher: student}
  EMA: {teacher: ema}
