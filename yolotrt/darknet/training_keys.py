"""The cfg keys that do not affect inference."""

_NET = """
    B1 B2 adam adversarial_lr angle aspect attention augment_speed badlabels_rejection_percentage
    batch blur burn_in center clip contrastive contrastive_color contrastive_jit_flip cudnn_half
    cutmix decay dynamic_minibatch ema_alpha eps equidistant_point exposure flip gamma
    gaussian_noise hue inputs label_smooth_eps learning_rate learning_rate_min loss_scale
    max_batches max_chart_loss max_crop max_epochs max_ratio min_crop min_ratio mixup momentum
    mosaic mosaic_bound notruth num_sigmas_reject_badlabels optimized_memory policy power random
    resize_step saturation scale scales seen seq_scales sequential_subdivisions sgdr_cycle sgdr_mult
    show_receptive_field step steps subdivisions time_steps track try_fix_nan unsupervised
    use_cuda_graph weights_reject_freq workspace_size_limit_MB
"""
_LAYERS = """
    absolute angle assisted_excitation beta1 bias_match burnin_update class_scale clip
    cls_normalizer coord_scale counters_per_class delta_normalizer dets_for_show dets_for_track
    dont_update dontsave dot dropblock dropblock_size_abs dropblock_size_rel embedding_layer
    focal_loss grad_centr ignore_thresh iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter
    label_smooth_eps learning_rate log map mask_scale max max_delta nms_threshold noobject_scale
    obj_normalizer object_scale objectness_smooth onlyforward probability random rescore resize
    reverse rotate show_details sim_thresh smooth sqrt stopbackward stream stretch stretch_sway sway
    thresh track_ciou_norm track_history_size train_only_bn truth truth_thresh uc_normalizer
    wait_stream
"""

TRAINING_KEYS = frozenset((_NET + _LAYERS).split())
"""Any section may have them: out of its place, Darknet ignores such a key too."""
