# What the student sees of the source while it adapts.
method: mean-teacher
variants:
  weak: {adapt.source_view: []}
  weak and strong: {adapt.source_view: [jitter, blur, erase], adapt.source_pair: weak}
  strong: {adapt.source_view: [jitter, blur, erase]}
