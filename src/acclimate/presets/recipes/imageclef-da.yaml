# ImageCLEF-DA in the KD-UDA paper's settings: ImageNet, Pascal VOC and Caltech. A task is named like imageclef-da:i-p.

# For each domain, the ways in which it may lie under --data-root, and the steps of 400 epochs with it as the source.
domains:
  i: {steps: 7200, layouts: [[list/iList.txt], [image_CLEF/list/iList.txt]]}
  p: {steps: 7200, layouts: [[list/pList.txt], [image_CLEF/list/pList.txt]]}
  c: {steps: 7200, layouts: [[list/cList.txt], [image_CLEF/list/cList.txt]]}
