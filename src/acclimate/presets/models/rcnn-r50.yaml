# The ALDI paper's detector. All that is not named here has the paper's value.
weights: coco
detector:
  family: rcnn
  backbone: resnet50.tv_in1k
optimizer:
  name: sgd
base_rate: {rate: 0.01, batch_size: 48}
with_weights:
  coco:
    base_rate: {rate: 0.06, batch_size: 48}
