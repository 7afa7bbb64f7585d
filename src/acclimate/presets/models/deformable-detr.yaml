# The ALDI paper's Deformable DETR. Only its backbone is pretrained, so it needs many thousands of steps.
weights: imagenet
detector:
  family: detr
  backbone: resnet50.tv_in1k
  dropout: 0.1
  network:
    model_type: deformable_detr
    num_feature_levels: 4
    d_model: 256
    encoder_layers: 6
    decoder_layers: 6
    encoder_attention_heads: 8
    decoder_attention_heads: 8
    encoder_n_points: 4
    decoder_n_points: 4
    encoder_ffn_dim: 1024
    decoder_ffn_dim: 1024
    num_queries: 300
    with_box_refine: false
optimizer:
  name: adamw
  backbone_factor: 0.1
  weight_decay: 0.1
  decay_norms: false
  clip_norm: 0.1
# Its paper's random crops and sizes, as shares of the image.
augment:
  smallest_window: 0.5
  smallest_scale: 0.6
base_rate: {rate: 0.0001, batch_size: 48}
