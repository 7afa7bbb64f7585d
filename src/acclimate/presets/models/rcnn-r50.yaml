# The ALDI paper's detector. All that is not named here has the paper's value.
detector:
  backbone: resnet50.tv_in1k
optimizer:
  name: sgd
