# What the student sees of the target. Blur goes with jitter, as in every strong view.
method: mean-teacher
variants:
  weak: {distill.target_view: []}
  jitter: {distill.target_view: [jitter, blur]}
  jitter and erase: {distill.target_view: [jitter, blur, erase]}
  jitter and mask: {distill.target_view: [jitter, blur, mask]}
