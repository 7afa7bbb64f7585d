# Robust burn-in, an EMA teacher, MIC masking on the target, and all four soft losses.
distill:
  target_view: [jitter, blur, mask]
  soft: [objectness, rpn_box, class, roi_box]
