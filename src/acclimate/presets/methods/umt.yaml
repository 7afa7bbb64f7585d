# Unbiased Mean Teacher (Deng et al.): the student also learns from target-like source images, and the teacher labels
# source-like target images.
burn_in_kind: none
adapt:
  source_view: []
  source_pair: translated
distill:
  target_view: [crop, jitter, blur]
  teacher_view: translated
  hard: [objectness, rpn_box, class, roi_box]
