# Office-31 in the KD-UDA paper's settings. A task is named like office-31:amazon-webcam.

# For each domain, the ways in which it may lie under --data-root, and the steps of 400 epochs with it as the source.
domains:
  amazon: {steps: 35200, layouts: [[amazon], [office31/amazon], [office-31/amazon]]}
  webcam: {steps: 9600, layouts: [[webcam], [office31/webcam], [office-31/webcam]]}
  dslr: {steps: 6000, layouts: [[dslr], [office31/dslr], [office-31/dslr]]}
