"""YOLOv5: a one-stage detector with three anchors in each cell of three levels."""
